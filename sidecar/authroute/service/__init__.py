"""The gRPC boundary, metrics, and the wiring of a running sidecar."""
