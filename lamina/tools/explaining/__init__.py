"""What `lamina explain` finds out about a program, and how it shows that."""
