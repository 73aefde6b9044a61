"""How far a solution on a grid lies from that of the problem as written, and refining until it is close.

docs/accuracy.md explains the method. `residuals` measures the error and its causes, `advice` turns those into
a better discretisation, and `refinement` repeats the two.
"""
