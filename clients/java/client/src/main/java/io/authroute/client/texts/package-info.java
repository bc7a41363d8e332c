/** The texts that the client compares and stores. This package is not part of its API. */
package io.authroute.client.texts;
