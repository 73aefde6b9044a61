"""A `Problem` on a grid of states."""
