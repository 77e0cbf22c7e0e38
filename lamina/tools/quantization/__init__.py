"""What `lamina quantize` reads and prints."""
