PYTHON ?= python3
VENV ?= .venv
# PyTorch's build: cpu, or cu126 for NVIDIA cards (the default wheels have no kernels for V100).
# It is remembered, so `make demo TORCH=cu126` and then `make test` keep the same one.
TORCH ?= $(or $(shell cat $(VENV)/torch-build 2>/dev/null),cpu)
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)
TORCH_PIN := torch==2.13.0$(if $(filter Linux,$(shell uname -s)),+$(TORCH))

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
# Tests run with no network but loopback, wherever the system allows that.
PYTEST := $(BIN)/python tests/isolation.py $(BIN)/python -m pytest
# A file's tests share its fixtures, so they stay in one process. Each process starts its own engines.
UNIT := --ignore=tests/system --numprocesses=auto --maxprocesses=4 --dist=loadfile

.PHONY: demo install install-dev check test test-system test-servers test-cluster test-gpu lint format docs lock

demo: install
	$(BIN)/danlu demo

test: install-dev
	$(PYTEST) $(UNIT)

check: lint
	$(PYTEST) $(UNIT) --no-engines -rfE

test-system: test-servers test-cluster

test-servers: install-dev
	$(PYTEST) tests/system --ignore=tests/system/cluster

test-cluster: install-dev
	$(PYTEST) tests/system/cluster

# Uses the Python at hand, with its own PyTorch and Transformers, and installs no engine. The few
# small packages that it lacks go into .gpu-packages: with no network, set PIP_FIND_LINKS.
test-gpu: export PYTHONPATH := $(CURDIR):$(CURDIR)/.gpu-packages
test-gpu:
	$(PYTHON) -m tests.gpu.packages .gpu-packages
	$(PYTHON) -c 'from ray_train.hardware import select_hardware; print(select_hardware(True).name)'
	$(PYTHON) -m pytest --quiet --confcutdir tests/gpu tests/gpu
	$(PYTHON) -m benchmarks.trainer --gpu

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: install
	$(BIN)/python -m danlu.recipe.reference > docs/recipe.md

# Pins what is installed, so run it in an environment made by `make install-dev` and then upgraded.
lock:
	$(BIN)/python -m pip list --format=freeze --exclude danlu --exclude pip \
		| grep -viE '^(nvidia-|cuda-|triton)' | sed 's/+.*//' > requirements.lock

install: $(VENV)/installed-$(TORCH)
install-dev: $(VENV)/installed-dev-$(TORCH)

$(VENV)/torch-$(TORCH):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Danlu needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv $(VENV)
	@echo "Installing $(TORCH_PIN)"
	@# A wheel that pip already has within reach saves the download. Its dependencies come with
	@# Danlu's, from PyPI: pip 23.0.1 rejects the copies on PyTorch's index.
	@$(INSTALL) --no-index --no-deps $(TORCH_PIN) 2>/dev/null \
		|| $(INSTALL) --no-deps --index-url $(TORCH_INDEX) $(TORCH_PIN)
	@rm -f $(VENV)/torch-* $(VENV)/installed-* && echo $(TORCH) > $(VENV)/torch-build && touch $@

$(VENV)/installed-$(TORCH): $(VENV)/torch-$(TORCH) pyproject.toml requirements.lock
	@echo "Installing Danlu and its dependencies, which takes a few minutes"
	$(INSTALL) --constraint requirements.lock --editable .
	@touch $@

$(VENV)/installed-dev-$(TORCH): $(VENV)/torch-$(TORCH) pyproject.toml requirements.lock
	$(INSTALL) --constraint requirements.lock --editable '.[dev]'
	@touch $(VENV)/installed-$(TORCH) $@
