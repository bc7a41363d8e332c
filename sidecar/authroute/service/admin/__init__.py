"""What people ask of a running sidecar. Nothing here is on a payment's path."""
