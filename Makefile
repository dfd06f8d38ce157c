PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test slow quick soak mutants oracle bench lint package

demo: $(READY)
	$(BIN)/poolwright demo

# The slowest tests come last, so the workers share what is left.
test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

slow: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow

QUICK_ROLLOUTS := rollout/stacks $(patsubst %,rollout/test_%.py,interruptions races stalled_workers)

quick: $(READY)
	$(BIN)/pytest -q -n 2 $(addprefix tests/,domain engine fleet signin workloads $(QUICK_ROLLOUTS))

SEEDS ?= 2000
FIRST ?= 1
PROCESSES ?= 1

soak: $(READY)
	$(BIN)/python -m tests.simulation --seeds $(SEEDS) --first $(FIRST) --processes $(PROCESSES) --cover

mutants: $(READY)
	$(BIN)/python -m tests.mutants $(NAMES)

CLUSTERS ?= 300

oracle: $(READY)
	$(BIN)/python -m tests.oracle --clusters $(CLUSTERS) --first $(FIRST)

# ROWS="throughput latency" runs only those.
bench: $(READY)
	$(BIN)/python -m benchmarks $(ROWS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The zip that Azure gets: the app and its packages, for the template's pythonVersion.
PYTHON_VERSION ?= 3.12

package: $(READY)
	$(BIN)/python tools/package.py dist/poolwright.zip $(PYTHON_VERSION)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
