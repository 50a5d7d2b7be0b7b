# Each target first sets up .venv with the exact versions in requirements.txt.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: table14 tables test lint

table14: .venv/installed
	$(BIN)/python -m benchmarks.mvtec_table14 $(ARGS)

tables: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

test: .venv/installed
	$(BIN)/python -m pytest -q

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable '.[dev]'
	touch $@
