"""What the examples share: their options, reading one column of a CSV file, and the back-test report."""

import argparse
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robust_control as rc

TRAINING_SHARE = 0.7


def parser(description, figure):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--csv", metavar="FILE", help="your own series, oldest row first")
    options.add_argument("--column", metavar="NAME", help="its column, if the file has several")
    options.add_argument("--sep", default=",", help="the file's separator (default: a comma)")
    options.add_argument("--decimal", default=".", help="its decimal mark (default: a point)")
    options.add_argument("--encoding", default="utf-8", help="its encoding (default: utf-8)")
    options.add_argument(
        "--radius", type=float, help="the ball's radius, in place of the example's own choice"
    )
    options.add_argument(
        "--figure", default=figure, metavar="FILE", help=f"where to save the plot (default: {figure})"
    )
    return options


def read_series(options, default, least_rows, signed=False):
    """The chosen column as floats, or `default()` without --csv."""
    if options.csv is None:
        if options.column is not None:
            sys.exit("--column needs --csv FILE.")
        return default()
    advice = "Check --sep, --decimal and --encoding, and that the first line holds the column names."
    try:
        # pandas only warns when rows have more fields than the header, and drops the rest.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                options.csv,
                sep=options.sep.replace(r"\t", "\t"),
                encoding=options.encoding,
                index_col=False,
                dtype=str,
            )
    except (OSError, ValueError, LookupError, pd.errors.ParserWarning) as error:
        sys.exit(f"Cannot read {options.csv}: {str(error).strip()}\n{advice}")
    names = [
        name
        for name in table
        if options.column is None or name.strip().casefold() == options.column.strip().casefold()
    ]
    if len(names) != 1:
        sys.exit(f"Name one of the columns {list(table)} with --column.\n{advice}")
    cells = table.replace(r"^\s*$", None, regex=True).dropna(how="all")[names[0]]
    swapped = cells.str.translate(str.maketrans(options.decimal + ".", "." + options.decimal))
    series = pd.to_numeric(swapped, errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(series) | ((series < 0) & (not signed))).any():
        cell = cells.fillna("").iloc[bad.argmax()]
        sys.exit(
            f"{bad.sum()} cells of {names[0]!r} are not numbers{'' if signed else ' from 0'}; the first is "
            f"{cell!r} in data row {cells.index[bad.argmax()] + 1}. Correct or fill them.\n{advice}"
        )
    if len(series) < least_rows or not series.any():
        sys.exit(
            f"This example needs at least {least_rows} rows that are not all 0, and {names[0]!r} has "
            f"{len(series)}."
        )
    return series


def training_length(series, cycle=1):
    return int(TRAINING_SHARE * len(series)) // cycle * cycle


def choose_ball(options, spread):
    """By default, a radius that covers the error of a sample mean nine times in ten."""
    radius = (lambda size: 1.645 * spread / np.sqrt(size)) if options.radius is None else options.radius
    return rc.Wasserstein(radius, order=2)


def solve_both(problem, ball, **options):
    plain = rc.solve(problem, **options)
    return {"plain": plain, "robust": rc.solve(problem, ball, start=plain, **options)}


def report(solutions, backtest, unit, ax):
    """Print and draw what each policy promised on the training data, against what it got afterwards."""
    promised = [solution.objective for solution in solutions.values()]
    realised = backtest["total"].mean("run").values
    print(
        f"Radius {np.mean(solutions['robust'].radius):.3g}; "
        f"{backtest.sizes['run'] * backtest.sizes['step']:,} steps tested"
    )
    print(
        pd.DataFrame(
            {"promised": promised, "realised": realised}, index=pd.Index(solutions, name=unit)
        ).round(4)
    )
    for shift, name, heights in ((-0.2, "promised", promised), (0.2, "realised", realised)):
        ax.bar_label(
            ax.bar(np.arange(2) + shift, heights, 0.4, label=name, color="0.7" if shift < 0 else "C2"),
            fmt="%.4g",
        )
    ax.set_xticks([0, 1], list(solutions))
    ax.set_ylabel(unit)
    ax.margins(y=0.25)
    ax.legend(ncols=2, frameon=False, fontsize="small")


def three_panels():
    return plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")[1]


def run(main, options):
    """Call `main(options)`, save its figure, and show a model's complaint without a traceback."""
    try:
        main(options)
        plt.savefig(options.figure, dpi=110)
    except (rc.ModelError, rc.ConvergenceError, OSError) as error:
        sys.exit(str(error))
    print(f"Saved {options.figure}")
