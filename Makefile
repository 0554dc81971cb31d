PYTHON ?= python3
BIN := .venv/bin

# The pinned torch, ONNX Runtime and PyAV have no build for macOS 13. Earlier versions do.
MACOS := $(shell sw_vers -productVersion 2>/dev/null)
PINS := $(if $(filter 13.%,$(MACOS)),,-c constraints.txt)
OLD_MAC := $(or $(filter 10.% 11.% 12.%,$(MACOS)),$(and $(MACOS),$(filter x86_64,$(shell uname -m))))

# One process for each core, with one thread each: the tests' models are too small to share out.
# Cached bytecode saves seconds in each of the many interpreters that the tests start.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest \
	--numprocesses=auto --maxprocesses=4 --dist=worksteal

.PHONY: run test test-slow lint space space-files

run: .venv/.run
	$(BIN)/python app.py --browser $(ARGS)

# The fast tests. If ARGS names files or folders in tests/, all of theirs, slow or not.
test: .venv/.dev
	$(PYTEST) $(if $(filter tests/%,$(ARGS)),,-m "not slow") $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -m slow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# --NAME=VALUE if the variable is set, quoted so that neither make nor the shell reads the value.
option = $(if $(value $(2)),--$(1)='$(subst ','\'',$(value $(2)))')
DEMO = $(call option,models,MODELS) $(call option,title,TITLE) $(call option,tabs,TABS) \
	$(call option,description,DESCRIPTION) $(call option,examples,EXAMPLES) \
	$(call option,plugin,PLUGINS)
unexport MODELS TITLE DESCRIPTION TABS EXAMPLES PLUGINS

# The last commit, as the Space named by SPACE=USER/NAME.
space: .venv/.run
	$(BIN)/python -m scripts.space $(SPACE) $(DEMO) $(ARGS)

# The same files, in the new folder named by TO.
space-files: .venv/.run
	$(BIN)/python -m scripts.space $(call option,to,TO) $(DEMO) $(ARGS)

$(BIN)/python:
	$(if $(OLD_MAC),$(error On a Mac, Triptych needs Apple silicon and macOS 13 or later, as torch does))
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Triptych needs Python 3.11 or later. Try: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml requirements.txt constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install $(PINS) -e .
	touch $@

.venv/.dev: pyproject.toml requirements.txt constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install $(PINS) -e '.[dev]'
	touch $@ .venv/.run
