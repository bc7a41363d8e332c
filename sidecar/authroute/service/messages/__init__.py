"""From protobuf requests to batches, and from batches to responses."""
