"""Aligns two images by their mutual information, with the kernels in `library/registration/`."""
