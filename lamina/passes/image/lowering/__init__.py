"""From scheduled stages to loops over buffers."""
