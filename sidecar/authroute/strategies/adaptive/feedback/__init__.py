"""Keeps the model from being fooled when one kind of result comes later than the other."""
