"""polars and Arrow objects as pandas ones. Neither library is imported, so neither need be installed."""

from typing import Any

from robust_control.errors import ModelError


def as_pandas(value: Any) -> Any:
    """A polars or Arrow table or column as a DataFrame or Series. Anything else as it is."""
    library = type(value).__module__.partition(".")[0]
    if library == "pyarrow":
        # Not through NumPy, which gives the gaps in a dictionary column one of its labels.
        if hasattr(value, "to_pandas"):
            return value.to_pandas()
        if hasattr(value, "as_py"):
            return value.as_py()
        raise ModelError(f"An Arrow {type(value).__name__} holds no values yet. Read it into a Table first.")
    if library != "polars" or (hasattr(value, "dtype") and value.dtype.is_nested()):
        return value  # NumPy reads a polars column of vectors as (N, d)
    return _from_polars(value)


def _from_polars(value: Any) -> Any:
    """Column by column, because polars' own `to_pandas` needs pyarrow."""
    import pandas as pd

    if hasattr(value, "get_columns"):
        unnamed = value.columns == [f"column_{k}" for k in range(value.width)]
        columns = enumerate(value.get_columns())
        return pd.DataFrame({k if unnamed else column.name: _from_polars(column) for k, column in columns})
    if not hasattr(value, "dtype"):
        raise ModelError(f"A polars {type(value).__name__} holds no values yet. Collect it into a DataFrame.")
    if type(value.dtype).__name__ == "Enum":
        codes = value.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, value.dtype.categories.to_list(), ordered=True))
    return pd.Series(value.to_list() if value.dtype.is_nested() else value.to_numpy())
