"""Experiments over many solves. Each returns an `xarray.Dataset`, which `rc.plot` draws for all but `sweep`.

The sampling studies share these arguments:

- `balls`: a list, or a dict by label. An entry is an ambiguity set, None, or a function from
  `(model, data)` to one.
- `truth`: the law to draw from, in any form that `solve` takes. A tabular model is its own truth.
- `test`: for `convergence` and `reliability`, another law on which to score the policies. For a tabular
  model, another `TabularMDP`.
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
from robust_control.studies.sweeps import sweep

__all__ = ["convergence", "normality", "refinement", "reliability", "sweep", "trial_data"]
