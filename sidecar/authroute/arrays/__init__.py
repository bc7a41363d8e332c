"""Compiled data structures over numpy arrays. They know nothing of payments."""
