"""What routing would have earned on a log, and where the log cannot tell."""
