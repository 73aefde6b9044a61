"""Experiments over many solves. Each returns an `xarray.Dataset` that `rc.plot` draws.

The sampling studies share these arguments:

- `balls`: a list, or a dict by label. An entry is a ball, None, or a function from `(model, data)` to one.
- `truth`: the law to draw from, in any form that `solve` takes. A tabular model is its own truth.
- `sizes`: sample sizes, for each law or state-action pair. Within a trial all balls see the same samples.
- `trials`: repetitions of each size.
- `rng`: a seed or a `numpy.random.Generator`. The results depend on nothing else.
- `n_jobs`: joblib's. Under `joblib.parallel_config(backend="dask")` the trials run on a Dask cluster.
- `checkpoint`: a folder that keeps each finished trial, from which a killed study resumes.
- `progress`, and the other options of `solve`.
"""

from robust_control.studies.grids import refinement
from robust_control.studies.runner import trial_data
from robust_control.studies.sampling import convergence, normality, reliability

__all__ = ["convergence", "normality", "refinement", "reliability", "trial_data"]
