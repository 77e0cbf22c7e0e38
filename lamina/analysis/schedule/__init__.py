"""What a list of directives means: how each definition's loops run, and where each stage is computed and kept."""
