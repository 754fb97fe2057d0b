PYTHON ?= python3
PROFILE ?= laptop
OUT ?= papermill_runs/latest
FRESH ?= --fresh
PINS ?= constraints.txt
BIN := .venv/bin
RUN := $(BIN)/privlab run $(STUDY) --profile $(PROFILE) $(ARGS)

# PyPI's torch for Linux is a CUDA build of several gigabytes, so it is only for those with a GPU.
TORCH ?= $(if $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null && echo y),cpu)
CPU_TORCH := install --quiet "torch==2.13.0+cpu" $(PINS:%=-c %)
CPU_INDEX := --extra-index-url https://download.pytorch.org/whl/cpu

# Makes the environment $(1), and installs $(2) in it.
define environment
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(1)
	$(if $(filter cpu,$(TORCH)),$(1)/bin/pip $(CPU_TORCH) 2>/dev/null || $(1)/bin/pip $(CPU_TORCH) $(CPU_INDEX))
	$(1)/bin/pip install --quiet $(2) $(PINS:%=-c %)
endef

.PHONY: reproduce test test-wheel quick lint lab benchmark publish manual wheel pins install

reproduce: install
	$(RUN) --out "$(OUT)"

# One thread for each worker, as threads that compete for a core slow torch several times over.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-wheel: wheel
	$(call environment,dist/clean/env,dist/*.whl)
	cd dist/clean && env/bin/privlab init course && env/bin/privlab run counterfactuals --profile smoke --fresh --out run && env/bin/privlab check run

quick: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: install
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/00_start_here.ipynb

benchmark: install
	$(BIN)/pip install --quiet -e ".[benchmark]" $(PINS:%=-c %)
	$(BIN)/python -m benchmarks $(BENCHMARK)

publish: FOLDER := papermill_runs/publish-$(shell date +%Y%m%d-%H%M%S)
publish: install
	$(RUN) --out $(FOLDER) $(FRESH)
	$(BIN)/python -m privlab.suite.publish $(FOLDER)
	$(BIN)/python -m manual

manual: install
	$(BIN)/python -m manual

wheel:
	rm -rf dist
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist .

pins: install
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

install: .venv/installed

.venv/installed: pyproject.toml $(PINS)
	$(call environment,.venv,-e ".[dev]")
	touch $@
