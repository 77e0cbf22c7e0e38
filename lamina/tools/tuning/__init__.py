"""How `lamina tune` searches for a faster schedule."""
