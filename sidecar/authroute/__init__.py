"""A sidecar that sends each card payment to the acquirer most likely to approve it."""
