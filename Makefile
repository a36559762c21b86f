PYTHON ?= python3
BIN := .venv/bin

.PHONY: replicate test test-all lint bench docs dist wheel

replicate: .venv/.with-jaxrum
	$(BIN)/jaxrum replicate --out results

test: .venv/.with-test
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-all: .venv/.with-test
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-bench
	$(BIN)/python -m jaxrum.studies.benchmarks

docs: .venv/.with-docs
	$(BIN)/mkdocs build --quiet --config-file .mkdocs.yml

# The wheel is built from the sdist, and run where it cannot see the checkout.
wheel: dist
	.ci/try-wheel dist/*.whl

dist: | $(BIN)/python
	$(BIN)/python -m pip install --quiet build
	rm -rf dist
	$(BIN)/python -m build --quiet

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.with-jaxrum: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
