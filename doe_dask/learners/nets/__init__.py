"""Averaged neural nets, and the kernels that train and score them."""
