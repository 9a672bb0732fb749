# Each target first sets up .venv, which needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: reports test lint benchmarks lab

reports: $(READY)
	$(BIN)/methnb run

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: $(READY)
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/large.py
	$(BIN)/python benchmarks/sweep.py

lab: $(READY)
	$(BIN)/methnb lab

$(READY): pyproject.toml
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'methnb needs Python 3.11 or later: set PYTHON')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[dev,anndata,cluster,idat]"
	touch $@
