"""`authroutectl`: look into a running sidecar, and tell it what to do."""

import os

# gRPC reads this when it is imported. Its own lines would bury the one that names the cause.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
