"""`authroutectl`: look into a running sidecar, and tell it what to do."""
