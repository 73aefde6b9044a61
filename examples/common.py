"""What the examples share: their options, reading the columns of a CSV file, and the back-test report."""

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


def parser(description, figure, several_columns=False):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--csv", metavar="FILE", help="your own series, oldest row first")
    if several_columns:
        options.add_argument("--column", metavar="NAME", nargs="+", help="its columns (default: all)")
    else:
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
    if not has_file(options):
        return default()
    table, separator = read_table(options)
    return read_numbers(table, choose_column(table, options.column), separator, options, least_rows, signed)


def read_columns(options, default, least_rows):
    """The chosen columns by name, or `default()` without --csv."""
    if not has_file(options):
        return default()
    table, separator = read_table(options)
    if options.column:
        names = [choose_column(table, wanted) for wanted in options.column]
    else:
        names = list(map(refuse_number, table))
    return {name: read_numbers(table, name, separator, options, least_rows, signed=False) for name in names}


def has_file(options):
    if options.csv is None and options.column is not None:
        sys.exit("--column needs --csv FILE.")
    return options.csv is not None


def read_numbers(table, name, separator, options, least_rows, signed):
    cells = table[name]
    refuse_labelled_summary(table)
    if options.decimal is None and separator != ",":
        refuse_grouped_digits(cells)
    swapped = cells.str.translate(str.maketrans(",.", ".,")) if options.decimal == "," else cells
    series = pd.to_numeric(swapped, errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(series) | ((series < 0) & (not signed))).any():
        sys.exit(
            f"{bad.sum()} cells of {cells.name!r} are not numbers{'' if signed else ' from 0'}; the first is "
            f"{cells.iloc[bad.argmax()]!r} in data row {cells.index[bad.argmax()]}. Correct or fill them, "
            f"or choose with --column.\n{ADVICE}"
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
    return refuse_number(names[0]) if wanted is None else names[0]


def refuse_number(name):
    if re.fullmatch(r"[-+]?[\d.,]+", name.strip()):
        sys.exit(f"The first line, {name!r}, is a number. Put a name above it, or give it as --column.")
    return name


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


def compare(solutions, backtest):
    """What each policy promised on the training data and got afterwards, paired against the first."""
    first = backtest["policy"].values[0]
    means = rc.summary(backtest, baseline=first)
    name = backtest.attrs["total" if backtest.sizes["run"] > 1 else "payoff"]
    columns = {
        "promised": {label: solution.objective for label, solution in solutions.items()},
        "realised": means[name],
        "s.e.": means[f"{name}_se"],
        f"against {first}": means[f"{name}_diff"],
        "paired s.e.": means[f"{name}_diff_se"],
    }
    return pd.DataFrame(columns, means.index)


def report(solutions, backtest, unit, ax, further_columns=None):
    table = compare(solutions, backtest).assign(**further_columns or {}).rename_axis(unit)
    print(
        f"Radius {np.mean(solutions['robust'].radius):.3g}; "
        f"{backtest.sizes['run'] * backtest.sizes['step']:,} steps tested"
    )
    print(table.round(4).to_string(na_rep=""))
    places = np.arange(len(table))
    for shift, name, colour, errors in (
        (-0.2, "promised", "0.7", None),
        (0.2, "realised", "C2", 2 * table["s.e."]),
    ):
        known = table[name].notna().to_numpy()
        bars = ax.bar(places[known] + shift, table[name][known], 0.4, yerr=errors, label=name, color=colour)
        ax.bar_label(bars, fmt="%.4g", fontsize="small")
    ax.set_xticks(places, [label.replace(" ", "\n") for label in table.index])
    ax.set_ylabel(f"{unit}, ± 2 s.e.")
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
