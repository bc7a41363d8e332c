"""The generated API. `make protos` rebuilds it."""
