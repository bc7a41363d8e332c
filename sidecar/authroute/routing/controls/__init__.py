"""The steps around a strategy, one to a file. The Router skips those that are not configured."""
