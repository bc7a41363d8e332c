/**
 * A client for the authroute sidecar that never holds up a payment. Start with {@link
 * io.authroute.client.AuthrouteClient}.
 */
package io.authroute.client;
