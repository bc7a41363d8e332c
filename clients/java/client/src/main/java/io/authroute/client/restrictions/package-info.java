/** How the client applies and keeps restrictions. It is not for use by gateways, and may change. */
package io.authroute.client.restrictions;
