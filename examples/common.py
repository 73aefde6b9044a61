"""What the examples share: their options, reading one column of a CSV file, and the back-test report."""

import argparse
import io
import re
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robust_control as rc

TRAINING_SHARE = 0.7
ADVICE = "Check --sep, --decimal and --encoding, and that the first line holds the column names."
TOTAL = r"(?:grand|sub)?[ _-]?(?:total[es]?|sum(?:s|me|ma)?|somme|totaal|gesamt(?:summe|ergebnis)?)"
STATISTIC = r"mean|average|avg|median|min(?:imum)?|max(?:imum)?|std(?:ev)?|count|overall|mittelwert"


def parser(description, figure):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--csv", metavar="FILE", help="your own series, oldest row first")
    options.add_argument("--column", metavar="NAME", help="its column, if the file has several")
    options.add_argument("--sep", help="the file's separator (default: its header's tab, semicolon or comma)")
    options.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="its decimal mark (default: a point)"
    )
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
    table, separator = read_table(options)
    cells = table[choose_column(table, options.column)]
    refuse_labelled_summary(table)
    if options.decimal is None and separator != ",":
        refuse_grouped_digits(cells)
    swapped = cells.str.translate(str.maketrans(",.", ".,")) if options.decimal == "," else cells
    series = pd.to_numeric(swapped, errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(series) | ((series < 0) & (not signed))).any():
        sys.exit(
            f"{bad.sum()} cells of {cells.name!r} are not numbers{'' if signed else ' from 0'}; the first is "
            f"{cells.iloc[bad.argmax()]!r} in data row {cells.index[bad.argmax()]}. Correct or fill them.\n"
            f"{ADVICE}"
        )
    # Two numbers often add up to a third by chance. The tolerance allows for rounded cells.
    if np.count_nonzero(series[:-1]) > 2 and np.isclose(series[-1], series[:-1].sum(), rtol=0.005, atol=0):
        refuse_row(table.iloc[-1], "is the sum of the rows above it")
    if len(series) < least_rows or not series.any():
        sys.exit(
            f"This example needs at least {least_rows} rows that are not all 0, and {cells.name!r} has "
            f"{len(series)}."
        )
    return series


def read_table(options):
    """The rows that are not empty, as text and numbered from 1, and their separator."""
    try:
        text = Path(options.csv).read_text(options.encoding).lstrip("\ufeff\n")
        # Only the header is free of decimal commas. With one column, any mark that no number holds will do.
        header = re.sub(r'"[^"]*"', "", text).partition("\n")[0]
        marks = [mark for mark in "\t;," if mark in header] or [";" if options.decimal == "," else ","]
        separator = (options.sep or marks[0]).replace(r"\t", "\t")
        # pandas only warns when rows have more fields than the header, and drops the rest.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(io.StringIO(text), sep=separator, index_col=False, dtype=str, na_filter=False)
    except (OSError, ValueError, LookupError, pd.errors.ParserWarning) as error:
        sys.exit(f"Cannot read {options.csv}: {str(error).strip()}\n{ADVICE}")
    table = table.fillna("").map(str.strip).set_axis(table.index + 1)
    if (table := table[(table != "").any(axis=1)]).empty:
        sys.exit(f"{options.csv} has no rows below its first.\n{ADVICE}")
    return table, separator


def choose_column(table, wanted):
    names = [name for name in table if wanted is None or name.strip().casefold() == wanted.strip().casefold()]
    if len(names) != 1:
        sys.exit(f"Name one of the columns {list(table)} with --column.\n{ADVICE}")
    if wanted is None and re.fullmatch(r"[-+]?[\d.,]+", names[0].strip()):
        sys.exit(f"The first line, {names[0]!r}, is a number. Put a name above it, or give it as --column.")
    return names[0]


def refuse_labelled_summary(table):
    """A total anywhere, or a statistic at the end. A word that describes ordinary rows is neither."""
    for _, cells in table.items():
        totals = cells.str.fullmatch(rf"\W*{TOTAL}\W*", case=False)
        if 0 < totals.mean() <= 0.5:
            refuse_row(table.loc[totals.idxmax()], "is labelled as a total")
        last = cells.iloc[-1]
        label = re.match(rf"\W*(?:\w+ )?(?:{TOTAL}|{STATISTIC})\b", last, re.IGNORECASE)
        if label and (cells == last).sum() == 1:
            refuse_row(table.iloc[-1], "is labelled as a summary")


def refuse_row(row, reason):
    sys.exit(f"Data row {row.name}, {row.tolist()}, {reason}. Delete it: each row must be one observation.")


def refuse_grouped_digits(cells):
    """Where spreadsheets separate with semicolons or tabs, 1.234 often means a thousand and more."""
    dotted = cells[cells.str.contains(".", regex=False)]
    if len(dotted) and dotted.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").all():
        sys.exit(
            f"The point of {dotted.iloc[0]!r} in data row {dotted.index[0]} may mark decimals or thousands. "
            "Give --decimal=. for decimals, or save the file without thousands separators."
        )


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
            ax.bar(
                np.arange(len(solutions)) + shift,
                heights,
                0.4,
                label=name,
                color="0.7" if shift < 0 else "C2",
            ),
            fmt="%.4g",
        )
    ax.set_xticks(range(len(solutions)), list(solutions))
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
