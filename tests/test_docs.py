"""The manual's code runs, and so do the examples."""

import re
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


def test_experiments_run(tmp_path):
    done = example("experiments", tmp_path, "--trials=2", "--largest=50", "--jobs=1")
    assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "figures").glob("*.png"))) == 12


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("\ufeffday, Sales \r\n1,10.5\r\n,\r\n\r\n2, 20.5\r\n", [], "2 days of demand with mean 15.5"),
        ("day;sales\n1;10,5\n2;20,5\n", ["--sep=;", "--decimal=,"], "2 days of demand with mean 15.5"),
        ("day;sales\n1;10\n", [], "--sep"),
        ("sales\n10,5\n20,5\n", [], "--decimal"),
        ("day,sales\n1,10\n2,\n", [], "'' in data row 2"),
    ],
)
def test_spreadsheet_exports(text, options, expected, tmp_path):
    (tmp_path / "sales.csv").write_bytes(text.encode())
    done = example("inventory", tmp_path, "--csv=sales.csv", "--column=sales", *options)
    assert expected in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
