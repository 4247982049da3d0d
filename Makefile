PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
BENCHMARKS := $(patsubst benchmarks/bench_%.py,bench-%,$(wildcard benchmarks/bench_*.py))

.PHONY: demo install test lint format services starter bench chaos constraints

demo: $(INSTALLED)
	$(BIN)/feditd demo

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

services: $(INSTALLED)
	$(BIN)/python -m tests.servers

starter: $(INSTALLED)
	$(BIN)/feditd train-starter --out feditd/detector/model/starter

bench: $(BENCHMARKS)

bench-%: $(INSTALLED)
	@$(BIN)/python -m benchmarks.bench_$* $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m benchmarks.chaos $(ARGS)

constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
