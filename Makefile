PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench soak storm-sqlite storm-postgres

demo: $(VENV)/installed
	@folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
	$(BIN)/tickwork run examples/monitor/monitor.py --store "$$folder/demo.db" --for 10.5s && \
	printf '\n--- a restart, on the same SQLite file ---\n\n' && \
	$(BIN)/tickwork run examples/monitor/monitor.py --store "$$folder/demo.db" --for 3.5s

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto -q

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Some only: make bench ONLY="wheel cron"
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ONLY)

soak: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.soak

storm-sqlite: $(VENV)/has-test
	$(BIN)/python -m tests.crashes.long sqlite

storm-postgres: $(VENV)/has-test
	$(BIN)/python -m tests.postgres.faults

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	touch $@

$(VENV)/has-%: $(VENV)/installed
	$(BIN)/pip install --quiet --disable-pip-version-check -e ".[$*]"
	touch $@
