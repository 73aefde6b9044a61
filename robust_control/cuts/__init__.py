"""A convex `Problem` without a grid: linear programs, and cutting planes under the value."""
