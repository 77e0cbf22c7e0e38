"""From marked loops to kernels and the host code that launches them."""
