"""IR to something that runs."""
