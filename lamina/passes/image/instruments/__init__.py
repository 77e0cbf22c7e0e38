"""Variants of `image-to-affine` whose code says where it came from, or measures itself as it runs."""
