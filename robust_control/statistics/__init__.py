"""Choosing a radius, and what can be said about a solution."""
