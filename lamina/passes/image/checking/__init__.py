"""The parts of `image-check-reads`."""
