# Each target first sets up .venv with the exact versions in requirements.txt.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install table14 tables speed regression recheck test test-slow test-wheel test-lowest lint

install: .venv/installed

table14: .venv/installed
	$(BIN)/python -m benchmarks.mvtec_table14 $(ARGS)

tables: .venv/installed
	$(BIN)/python -m benchmarks $(ARGS)

speed: .venv/installed
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable '.[torch]'
	$(BIN)/python -m benchmarks.speed $(ARGS)

regression: .venv/installed
	$(BIN)/python -m benchmarks.regression $(ARGS)

recheck: .venv/installed
	$(BIN)/python -m benchmarks.recheck $(ARGS)

test: .venv/installed
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

# Also needs Chromium on the PATH, and downloads the pretrained weights.
test-slow: .venv/installed
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable '.[slow-tests]'
	$(BIN)/python -m pytest -q -n 2 -m slow

test-wheel:
	PYTHON=$(PYTHON) .ci/wheel

test-lowest:
	PYTHON=$(PYTHON) .ci/lowest

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable '.[dev]'
	touch $@
