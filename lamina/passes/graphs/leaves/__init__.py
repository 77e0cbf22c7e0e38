"""From the nodes of an explicit graph to marked loops over their instances."""
