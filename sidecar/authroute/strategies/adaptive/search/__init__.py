"""Finds out which traits and combinations matter, and keeps the plan of terms up to date."""
