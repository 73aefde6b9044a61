"""A `TabularMDP`: reading it, and its rows as stages."""
