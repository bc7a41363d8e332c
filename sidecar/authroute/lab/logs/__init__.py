"""Reads payment exports as they come. `replay`, `backtest` and `simulate` share this reader."""
