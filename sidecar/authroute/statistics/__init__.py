"""Formulas that routing, strategies and analysis share."""
