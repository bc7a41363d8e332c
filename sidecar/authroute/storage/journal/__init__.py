"""The journal: every decision, outcome and command, in the order in which they happened."""
