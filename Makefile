PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
OLDEST ?= .venv-oldest

# One BLAS thread: the tests run in parallel, and the benchmarks compare like with like.
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1

.PHONY: demo test test-oldest bench stress limits coverage docs

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest -q -n 2

bench: $(READY)
	$(BIN)/python -m tests.benchmarks $(JOBS)

coverage: $(READY)
	$(BIN)/python -m tests.coverage $(STUDIES)

docs: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[docs]'
	$(BIN)/mkdocs build

stress: $(READY)
	$(BIN)/python -m tests.stress --bare --jobs 2 --seed 1000000

limits: $(READY)
	$(BIN)/python -m tests.stress.limits $(ROWS)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Each dependency at the lowest version that pyproject.toml allows; the test tools fit around them.
$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip compile --quiet --python $(OLDEST) --resolution lowest-direct \
		--only-binary :all: --output-file $(OLDEST)/lowest.txt pyproject.toml
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --constraint $(OLDEST)/lowest.txt \
		--compile-bytecode --editable '.[dev]'
	touch $@
