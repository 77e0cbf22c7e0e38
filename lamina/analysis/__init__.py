"""Questions about IR. Nothing here rewrites it."""
