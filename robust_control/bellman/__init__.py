"""The Bellman operator, and its iteration for each criterion.

    (Tv)(x) = min over a of  max over q in the ball of  E_q[cost(x, a, ξ) + α v(next(x, a, ξ))]

T is monotone, and adding a constant c to v adds αc to Tv. Every bound here follows from those two facts.
"""
