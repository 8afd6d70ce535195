PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo serve test drills load lint bench

demo: .venv/installed
	$(BIN)/microtome demo

serve: .venv/installed
	$(BIN)/microtome serve

# Files go in their own order, so that the slow drills do not come last.
test: .venv/installed
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

drills: .venv/installed
	$(BIN)/pytest --full --capture=no --verbose tests/service/drills tests/service/test_schemathesis.py
	$(MAKE) bench SUITES=pressure

load: .venv/installed
	$(BIN)/pytest --full --capture=no tests/service/drills/test_load.py -k locust

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where these two are set, they hold OpenBLAS to an older kernel than the processor's.
bench: .venv/installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(SUITES)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Microtome needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
