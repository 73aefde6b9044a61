"""How fast an error falls: with the sample size, and with a grid's spacing."""

import numpy as np
import xarray

from robust_control.arrays import Floats

_FITTED_GRIDS = 4
_ORDERS = 0.3, 8.0  # a fit outside these shows no steady fall


def sampling_rate(errors: xarray.DataArray, power: int, floor: float) -> xarray.Dataset:
    """The power mean of some errors over the trials, and the r for which it falls as N^−r.

    r is fitted by least squares on logarithms, to the sizes at which the mean is above the `floor`.
    """
    moments, trials = errors**power, errors.sizes["trial"]
    means = moments.mean("trial")
    logs = xarray.apply_ufunc(np.log, means.where(means > floor**power)) / power
    variances = ((moments / means - 1) ** 2).sum("trial") / ((trials - 1 or np.nan) * trials * power**2)
    sizes = xarray.apply_ufunc(np.log, errors["size"].astype(float)).where(logs.notnull())
    centred = sizes - sizes.sum("size") / sizes.count("size")
    weights = (centred / (centred**2).sum("size")).where(sizes.count("size") > 1)
    return xarray.Dataset(
        {
            errors.name: (means ** (1 / power)).assign_attrs(floor=floor),
            f"{errors.name}_rate": -(weights * logs).sum("size", min_count=1),
            f"{errors.name}_rate_se": (weights**2 * variances).sum("size", min_count=1) ** 0.5,
        }
    )


def extrapolate(spacing: Floats, objective: Floats, noise: float) -> tuple[float, float]:
    """The order p and the limit of J = limit + c·h^p, or NaN unless the last grids approach the finest.

    With kinks between the nodes, single steps are erratic while the distances to the finest objective still
    fall. So p is fitted to those, as c·(h^p − finest h^p), on logarithms.
    """
    from scipy.optimize import minimize_scalar

    gaps = objective[-_FITTED_GRIDS:-1] - objective[-1]
    distances, ratios = np.abs(gaps), spacing[-_FITTED_GRIDS:-1] / spacing[-1]
    if len(objective) < _FITTED_GRIDS or not ((np.diff(distances) < 0).all() and distances[-1] > 10 * noise):
        return np.nan, np.nan

    def misfit(order: float) -> float:
        return float(np.var(np.log(distances / (ratios**order - 1))))

    order = minimize_scalar(misfit, bounds=_ORDERS, method="bounded").x
    if not _ORDERS[0] + 1e-3 < order < _ORDERS[1] - 1e-3:
        return np.nan, np.nan
    # The last step is the best guide to what remains. From alternating sides, it overshoots the limit.
    return order, objective[-1] - gaps[-1] / (np.sign(gaps[-1] * gaps[-2]) * ratios[-1] ** order - 1)
