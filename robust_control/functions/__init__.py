"""Calling the functions of a model, with one meaning at every speed.

`arithmetic` states the meaning. `snapshot` copies a function, `tracing` reads it into a `Program`, and
`evaluator` picks the fastest way that serves: that program, calls on arrays, or one call for each point.
"""
