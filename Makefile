# Every target sets up what it needs, in .venv. It takes Python 3.11+ and a C++17 compiler.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := pyproject.toml CMakeLists.txt $(wildcard passes/placement/native/*)
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal

.PHONY: demo test test-slow lint fuzz setup-dev setup-bench clean

# `make demo MODEL=path OPTIONS="--dim n=1"` takes your own model.
demo: $(VENV)/has-planner
	@mkdir -p out
	$(if $(MODEL),,$(BIN)/python examples/networks.py out/segmenter.graph)
	$(BIN)/planner compile "$(or $(MODEL),out/segmenter.graph)" $(OPTIONS) -o out/demo.plan
	$(BIN)/planner show out/demo.plan -o out/report.html
	$(BIN)/planner run out/demo.plan --check

test: $(VENV)/has-test
	$(PYTEST) -m "not slow" $(ARGS)

# Emulated boards, whole public models and PyTorch.
test-slow: $(VENV)/has-test
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The long run of the seeded tests that `make test` runs briefly.
fuzz: $(VENV)/has-test
	FUZZ_ROUNDS=20 $(PYTEST) -k fuzz
	RANDOM_GRAPHS=20000 $(PYTEST) tests/test_random_graphs.py
	WIDE_NETWORKS=2000 $(PYTEST) tests/planner/targets/tflm/test_wide_networks.py

# Each install compiles the native search, so this does one for both.
setup-dev: $(VENV)/has-lint,test
	@touch $(VENV)/has-lint $(VENV)/has-test

setup-bench: $(VENV)/has-bench

clean:
	rm -rf $(VENV) build out

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-planner: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/has-%: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@ $(VENV)/has-planner
