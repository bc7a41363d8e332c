"""Runs the Router that serves payments on worlds whose true approval rates are known."""
