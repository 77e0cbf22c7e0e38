"""Passes that trade a network's accuracy for speed, at the `tensor` level."""
