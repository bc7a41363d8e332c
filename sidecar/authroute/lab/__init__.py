"""Simulation and analysis. Nothing here is on a payment's path."""
