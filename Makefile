PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install run test test-slow conformance lint format bench constraints

install: $(READY)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ferrule needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(READY): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[all]' --group dev
	@touch $@

run: install
	@$(BIN)/python examples/shop/main.py

test: install
	$(BIN)/pytest -n auto -m 'not slow'

test-slow: install
	$(BIN)/pytest -n auto -m slow

# The suite, and Node if the machine's is too old, are installed into .cache/ on first use.
conformance: install
	$(BIN)/python -m tests.mcp.conformance $(ONLY)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

# Pins what pyproject.toml asks for, and keeps the pins that still fit.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o constraints.txt
