"""The Router and its controls. No I/O, clock, threads or protobuf: time is passed in."""
