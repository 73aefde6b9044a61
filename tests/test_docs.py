"""The manual's code runs, and so do the examples."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import robust_control as rc

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: blocks
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    for block in PAGES[page]:
        exec(compile(block, page, "exec"), scope)
    assert "rc" in scope


def test_the_reference_has_every_public_name():
    listed = re.findall(
        r"^::: robust_control\.(\w+)$", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.MULTILINE
    )
    assert sorted(listed) == sorted(rc.__all__)


def example(name, folder, *arguments):
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "name",
    [
        "inventory",
        "weekday_ordering",
        "wind_commitment",
        "battery_arbitrage",
        "asset_selling",
        "machine_repair",
    ],
)
def test_examples_run(name, tmp_path):
    done = example(name, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "plain" in done.stdout
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000


@pytest.fixture
def run_here(tmp_path, monkeypatch, capsys):
    """Runs an example in this process, which has its imports and kernels ready, and gives what it printed."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(ROOT / "examples")
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return capsys.readouterr().out

    return run


def test_rolling_ordering_reads_every_column(tmp_path, run_here):
    rows = [f"{4 + day % 7},{day % 3}" for day in range(70)]
    (tmp_path / "sales.csv").write_text("\n".join(["steak,fish", *rows]))
    printed = run_here("rolling_ordering", "--csv=sales.csv")
    assert re.search(r"(?s)fill rate.*waste.*steak +base stock.*fish.*all products", printed)


def test_the_hydro_thermal_example_runs(run_here):
    assert re.search(r"(?s)6 states.*plain.*robust", run_here("hydro_thermal", "--months=3", "--jobs=1"))


def test_the_example_of_when_robustness_pays_runs(run_here):
    assert run_here("when_robustness_pays", "--trials=2").count("order 2") == 3


def test_experiments_run(tmp_path):
    done = example("experiments", tmp_path, "--quick", "--trials=2", "--largest=50", "--jobs=1")
    assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "figures").glob("*.png"))) == 12


def test_an_example_reads_a_spreadsheet_export(tmp_path):
    (tmp_path / "sales.csv").write_bytes(b"day;sales\n1;10,5\n2;20,5\n")
    done = example("inventory", tmp_path, "--csv=sales.csv", "--column=sales", "--decimal=,")
    assert "2 days of demand with mean 15.5" in done.stdout


def read_sales(folder, text, *options):
    (folder / "sales.csv").write_bytes(text.encode())
    common = runpy.run_path(ROOT / "examples" / "common.py")
    chosen = common["parser"]("", "").parse_args([f"--csv={folder / 'sales.csv'}", *options])
    return common["read_series"](chosen, None, least_rows=1).tolist()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeffday, Sales \r\n1,10.5\r\n,\r\n\r\n2, 20\r\n", []),
        ("day;sales\nJan 1, 2024;10.5\nJan 2, 2024;20\n", []),
        ("\nday, local\tsales\n1\t10.5\n2\t20\n", []),
        ('"day; local",sales\n"Jan 1, 2024",10.5\n"Jan 2, 2024","20"\n', []),
        ("day|sales\n1|10.5\n2|20\n", ["--sep=|"]),
        ("day;sales\n1;10,5\n2;20\n", ["--decimal=,"]),
        ("day;sales\n1;10.500\n2;20.000\n", ["--decimal=."]),
        ('day,sales\n1,"10,5"\n2,20\n', ["--decimal=,"]),
        ("sales\n10.5\n20\n", []),
        ("sales\n10,5\n20\n", ["--decimal=,"]),
        ("kind,weather,sales,note\ntotal,average,10.5,\ntotal,average,20,summer fair\n", []),
    ],
)
def test_spreadsheet_exports(text, options, tmp_path):
    assert read_sales(tmp_path, text, "--column=sales", *options) == [10.5, 20]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sales\n10,5\n20,5\n", "--decimal"),
        ("day,sales\n1,10,5\n2,20,5\n", "--decimal"),
        ("day;sales\n1;10,5\n2;20,5\n", "(?s)'10,5' in data row 1.*--decimal"),
        ("day;sales\n1;980\n2;1.020\n", "'1.020' in data row 2 may mark decimals or thousands"),
        ("day,sales\n1,10\n2,\n", "'' in data row 2"),
        ("day,sales\n", "no rows"),
        ("day,sales\n1,10\n2,20\nTotal,30\n", "row 3.*Total"),
        ("sales;note\n10;\n20;\n30; GRAND TOTAL: \n;\n", "row 3.*GRAND TOTAL"),
        ("day,sales\n1,10\n2,20\nsum,30\nMean,15\n", "row 3.*sum"),
        ("day,sales\n1,10\n2,20\nDaily average,15\n", "row 3.*Daily average"),
        ("day,sales\n1,10\n2,20\nTotal 2024,\n", "row 3.*Total 2024"),
        ("day,sales\n1,10\nSubtotal,10\n2,20\n", "row 2.*Subtotal"),
        ("sales\n10.3\n20.4\n5.2\n36\n", "row 4.*36.*sum of the rows above"),
    ],
)
def test_a_spreadsheet_that_would_be_misread_is_refused(text, expected, tmp_path):
    with pytest.raises(SystemExit, match=expected):
        read_sales(tmp_path, text, "--column=sales")


def test_a_first_observation_is_not_taken_for_a_header(tmp_path):
    with pytest.raises(SystemExit, match="'10', is a number"):
        read_sales(tmp_path, "10\n20\n25\n")
