"""Calling the functions of a model, with one meaning at every speed."""
