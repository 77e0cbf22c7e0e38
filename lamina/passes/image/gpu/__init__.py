"""The rewrites and the automatic schedule for GPUs."""
