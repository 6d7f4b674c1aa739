# Every target sets up .venv by itself. All it takes is Python 3.11 or later.
# Pass arguments with ARGS, as in: make test ARGS="tests/e2e -x"

PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Container images often set this, and every program would then compile itself at each start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-all test-cluster lint format bench bench-estimates chaos constraints

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

demo: $(INSTALLED) ## watch Jobs queue, start and finish on a local control plane
	@$(BIN)/visibility demo $(ARGS)

# End-to-end tests mostly wait, so more workers than cores still pay.
test: $(INSTALLED) ## run the tests, the end-to-end ones included
	$(BIN)/pytest -n 3 $(ARGS)

test-all: $(INSTALLED) ## the same, with every seed, recording and case
	THOROUGH=1 $(BIN)/pytest -n 3 $(ARGS)

test-cluster: $(INSTALLED) ## build the image and run it on a real kubelet; needs root
	$(BIN)/python -m tests.cluster $(ARGS)

lint: $(INSTALLED) ## check style, types, the layers of imports, the page and the workflow
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.linters

format: $(INSTALLED) ## fix what the linters can
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/python -m tests.linters --fix

bench: $(INSTALLED) ## run the benchmark
	$(BIN)/python -m tests.bench $(ARGS)

bench-estimates: $(INSTALLED) ## score the estimates on TRACE, a Standard Workload Format file
	$(BIN)/python -m tests.bench.estimates $(TRACE) $(ARGS)

chaos: $(INSTALLED) ## inject faults under a steady flow of Jobs
	$(BIN)/python -m tests.chaos $(ARGS)

constraints: ## pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear .venv/fresh
	.venv/fresh/bin/pip install --quiet --editable '.[dev]'
	echo '# The versions that make installs. `make constraints` renews them.' > constraints.txt
	.venv/fresh/bin/pip freeze --exclude-editable >> constraints.txt
	rm -rf .venv/fresh

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: name one with make PYTHON=...")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile \
		--constraint constraints.txt --editable '.[dev]'
	@touch $@
