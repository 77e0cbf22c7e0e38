"""What the rest of Lamina needs to know of plugins. None of it imports the compiler, or any plugin."""
