PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
STORAGE_TESTS := $(addprefix tests/,store journal gate never_twice companions mcp/managed retrieval/test_index.py \
	services/test_memory.py services/test_files.py services/knowledge server/console/test_frame.py)
QUICK := not slow and not cluster and not install and not soak

.PHONY: install run test test-slow test-install test-cluster conformance fuzz soak lint format promises bench constraints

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
	$(BIN)/pytest -n auto -m '$(QUICK)'

test-slow: install
	$(BIN)/pytest -n auto -m 'slow and not cluster and not install'

test-install: install
	$(BIN)/pytest -n auto -m install

# PostgreSQL, Temporal and SeaweedFS are installed into .cache/ on first use.
# The storage tests then run again, on PostgreSQL.
test-cluster: install
	$(BIN)/python -m tests.support.cluster_programs
	$(BIN)/pytest -n auto --postgres -m '$(QUICK)' $(wildcard $(STORAGE_TESTS))
	$(BIN)/pytest -m cluster

# The suite, and Node if the machine's is too old, are installed into .cache/ on first use.
conformance: install
	$(BIN)/python -m tests.mcp.conformance $(ONLY)

# atheris has wheels for few platforms, so only this target asks for it.
fuzz: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt --group fuzz
	$(BIN)/python -m tests.fuzz --seconds $(or $(DURATION),60) $(ONLY)

soak: install
	$(BIN)/pytest -s -m soak --soak-seconds $(or $(DURATION),600)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Records additions to the public names, flags, routes and operations, and stores a new version's home.
promises: install
	$(BIN)/python -m tests.promises

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

# Pins what pyproject.toml asks for, and keeps the pins that still fit.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --group fuzz \
		--no-header --no-annotate pyproject.toml -o constraints.txt
