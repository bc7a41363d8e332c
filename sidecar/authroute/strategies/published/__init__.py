"""The bandits of the literature, each on one key. docs/strategies.md lists them."""
