"""What routing is worth, told the same way by the backtest and by the report."""
