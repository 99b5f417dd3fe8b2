PYTHON ?= python3
BIN := .venv/bin

# Compiling every installed module takes minutes, so each is compiled and kept on first use. Setup
# runs the demo for that first use: it leaves the bytecode and the kernels that later commands load.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-lowest lint stub

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	$(BIN)/polyprep demo > /dev/null 2>&1 || true
	touch $@

demo: setup
	$(BIN)/polyprep demo

# xdist would run the files with the fewest tests last, and those are among the slowest.
# Many tests wait on servers or the disk, so three processes keep two cores busy.
PYTEST := -m pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

# The tests again, in an environment of its own with each lower bound of pyproject.toml pinned.
test-lowest:
	$(PYTHON) -m venv .venv/lowest
	sed -nE 's/^( *|[a-z0-9]+ = \[)"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9.]+).*/\2==\4/p' pyproject.toml \
		| grep -v hatchling > .venv/lowest/bounds.txt
	.venv/lowest/bin/python -m pip install --quiet --no-compile --constraint .venv/lowest/bounds.txt --editable ".[dev]"
	OMP_NUM_THREADS=1 .venv/lowest/bin/python $(PYTEST)

stub: setup
	$(BIN)/python tools/write_stub.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
