"""Families of models with random numbers and independent answers. The solver was not tuned on them."""
