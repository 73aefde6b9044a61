"""How a solve by cuts closed in."""

from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from robust_control.errors import ModelError
from robust_control.plot.axes import legend, panels
from robust_control.solution import CutSolution


def gap(solution: Any, /, *, ax: Any = None) -> Any:
    """For `method="cuts"`: the bound, with the gap as a band beyond it, and the gap alone on log-log axes.

    Args:
        solution: The result of `solve`, or the `.solution` of its `ConvergenceError`.
        ax: Two axes.
    """
    if not isinstance(solution, CutSolution):
        raise ModelError("Only a solution by method='cuts' has a gap. Others have just approximation_error.")
    history, sign, (left, right) = solution.history, solution.criterion.sign, panels(ax, 1, 2)[0]
    history = history[np.isfinite(history).all(axis=1)]
    passes, bounds, gaps = history.index.to_numpy(), history["bound"].to_numpy(), history["gap"].to_numpy()
    (line,) = left.plot(passes, bounds, marker=".")
    band = left.fill_between(
        passes, bounds, bounds + sign * gaps, color=line.get_color(), alpha=0.18, linewidth=0
    )
    if len(gaps) and (reach := 8 * gaps[-1] + 0.05 * abs(solution.objective)) < np.ptp(
        [*bounds, *(bounds + sign * gaps)]
    ):
        left.set_ylim(solution.objective - reach, solution.objective + reach)  # the first passes are far off
    noun = "cost" if sign > 0 else "reward"
    left.set(xscale="log", xlabel="passes", ylabel=noun)
    legend(left, {"bound": line, f"the policy's {noun}, estimated": band})
    size = abs(solution.objective)
    right.loglog(passes, np.maximum(100 * gaps / size if size else gaps, 1e-12), marker=".")
    right.set(xlabel="passes", ylabel="gap, % of the objective" if size else "gap")
    for axis in (left.xaxis, right.xaxis, right.yaxis):
        axis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(axis.get_view_interval())) < 3 else (1,))
        )
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    return np.array([left, right])
