"""Numerical kernels on plain arrays. They neither validate nor label; `methnb.core` does."""
