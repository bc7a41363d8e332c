"""The configuration file: what it may say, and the arrays that it becomes."""
