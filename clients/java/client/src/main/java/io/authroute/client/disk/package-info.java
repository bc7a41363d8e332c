/** What the client keeps in its directory. This package is not part of its API. */
package io.authroute.client.disk;
