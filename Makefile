PYTHON ?= python3

.PHONY: demo test benchmark

demo: .venv-demo/installed
	.venv-demo/bin/python examples/inventory.py

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	NO_MKDOCS_2_WARNING=1 .venv/bin/mkdocs build --strict --quiet
	.venv/bin/pytest -q -n 2

benchmark: .venv/installed
	.venv/bin/pip install -q -e ".[benchmarks]"
	.venv/bin/python -m benchmarks

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e ".[dev]"
	touch $@
