"""The directives that change the stages themselves. Each pass consumes its own, so the replay never sees them."""
