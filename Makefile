PYTHON ?= python3

.PHONY: demo test test-floors benchmark

demo: .venv-demo/installed
	.venv-demo/bin/python examples/inventory.py

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	NO_MKDOCS_2_WARNING=1 .venv/bin/mkdocs build --strict --quiet
	.venv/bin/pytest -q -n 2

# The oldest releases have wheels only for the oldest Python: make test-floors PYTHON=python3.11
test-floors: .venv-floors/installed
	.venv-floors/bin/pytest -q -n 2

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

.venv-floors/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-floors
	$(PYTHON) -c "import sys, tomllib; needs = tomllib.load(sys.stdin.buffer)['project']['dependencies']; \
		print(*(need.replace('>=', '==') for need in needs), sep='\n')" < $< > .venv-floors/floors.txt
	.venv-floors/bin/pip install -q -r .venv-floors/floors.txt -e ".[dev]"
	touch $@
