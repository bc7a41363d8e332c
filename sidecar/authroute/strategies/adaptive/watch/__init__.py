"""What the effects are too slow or too trusting to notice: incidents, silence, liars and mends."""
