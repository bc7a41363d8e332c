/** The texts that the client compares, stores and logs. This package is not part of its API. */
package io.authroute.client.texts;
