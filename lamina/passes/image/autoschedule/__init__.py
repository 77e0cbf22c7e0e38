"""The automatic schedule: the cost model's choices for each definition, spelled as directives."""
