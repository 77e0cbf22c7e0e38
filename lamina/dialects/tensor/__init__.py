"""The `tensor` dialect: what a network computes, as layers on whole tensors whose channels come last."""
