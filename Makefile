PYTHON ?= python3
PROFILE ?= laptop
OUT ?= papermill_runs/latest
FRESH ?= --fresh
BIN := .venv/bin
RUN := $(BIN)/privlab run $(STUDY) --profile $(PROFILE) $(ARGS)

# PyPI's torch for Linux is a CUDA build of several gigabytes, so it is only for those with a GPU.
TORCH ?= $(if $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null && echo y),cpu)
CPU_TORCH := $(BIN)/pip install --quiet "torch==2.13.0+cpu"

.PHONY: reproduce test quick lint lab benchmark publish install

reproduce: install
	$(RUN) --out "$(OUT)"

# One thread for each worker, as threads that compete for a core slow torch several times over.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

quick: install
	$(BIN)/pytest -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: install
	$(BIN)/jupyter lab notebooks

benchmark: install
	$(BIN)/pip install --quiet -e ".[benchmark]"
	$(BIN)/python -m benchmarks $(BENCHMARK)

publish: FOLDER := papermill_runs/publish-$(shell date +%Y%m%d-%H%M%S)
publish: install
	$(RUN) --out $(FOLDER) $(FRESH)
	$(BIN)/python -m privlab.suite.publish $(FOLDER)

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
ifeq ($(TORCH),cpu)
	$(CPU_TORCH) 2>/dev/null || $(CPU_TORCH) --extra-index-url https://download.pytorch.org/whl/cpu
endif
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@
