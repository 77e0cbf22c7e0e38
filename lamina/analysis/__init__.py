"""Questions about IR, which nothing here rewrites. The files here are about stages: start at `expr` and `stages`."""
