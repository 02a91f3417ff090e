# The project's tasks. Each installs what it needs first; CONTRIBUTING.md describes them.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/stoker
TOOLS := $(CACHE)/tools
PYTHON := $(TOOLS)/bin/python

# Extra arguments, such as `make test-e2e PYTEST_ARGS="-k sandbox"` or `make bench BENCH_ARGS="--rounds 5"`.
PYTEST_ARGS ?=
BENCH_ARGS ?=
GPU_ARGS ?=

# The Python that `make test-gpu` runs on. It must have a PyTorch that suits the driver.
GPU_PYTHON ?= $(CACHE)/torch-venv/bin/python
GPU_BUNDLE := build/stoker-gpu-checks

export STOKER_TEST_WHEELS := $(CACHE)/wheels
export STOKER_TEST_TORCH_PYTHON := $(CACHE)/torch-venv/bin/python
export STOKER_TEST_HF_HOME := $(CACHE)/hf
export STOKER_TEST_OLD_GLIBC := $(CACHE)/glibc-2.28

# Files that are tracked or could be, less those deleted since the last commit.
files = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_FILES = $(call files,'*.cpp' '*.h' '*.c')
SHELL_FILES = $(call files,'*.sh' .ci/run)

.PHONY: build run test test-unit test-e2e test-vm test-gpu gpu-bundle lint format bench bench-scheduler clean
.PHONY: configure-tests build-tests test-assets lint-tools
.NOTPARALLEL:

build:
	@scripts/packages.sh build
	@scripts/python-tools.sh "$(TOOLS)" build
	cmake --preset default --log-level=WARNING \
	    -DSTOKER_TESTS=$$(scripts/packages.sh --check test && echo ON || echo OFF)
	cmake --build build --target stoker
	@cmp -s "$(TOOLS)/bin/uv" build/uv || install "$(TOOLS)/bin/uv" build/uv

run: build
	@scripts/packages.sh run
	@exec scripts/as-root.sh scripts/demo.sh

test: test-unit test-e2e

# Some unit tests make namespaces. Root's logs go into a folder of the user's, who can then remove them.
test-unit: build-tests test-assets
	@mkdir -p build/Testing/Temporary
	scripts/as-root.sh ctest --test-dir build --output-on-failure --no-tests=error --parallel $$(nproc)
	$(PYTHON) -m pytest sdk/python/tests tests --ignore tests/e2e

test-e2e: build-tests test-assets
	$(PYTHON) -m pytest tests/e2e $(PYTEST_ARGS)

test-vm: build-tests
	@scripts/packages.sh vm
	PYTHONPATH=tests $(PYTHON) -m harness.vm --cache "$(CACHE)/vm" -- \
	    $(PYTHON) -m pytest -v -m kernel tests/e2e $(PYTEST_ARGS)

gpu-bundle: build
	@scripts/packages.sh run
	$(PYTHON) scripts/gpu_bundle.py $(GPU_BUNDLE).tar.gz

test-gpu: gpu-bundle $(if $(filter file,$(origin GPU_PYTHON)),test-assets)
	rm -rf $(GPU_BUNDLE)
	tar -xf $(GPU_BUNDLE).tar.gz -C build
	@mkdir -p build/gpu-report
	scripts/as-root.sh "$$(command -v $(GPU_PYTHON))" -B $(GPU_BUNDLE)/checks/run_checks.py \
	    --out build/gpu-report $(GPU_ARGS)

lint: lint-tools configure-tests
	@echo clang-format-19 --dry-run --Werror ...
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	shellcheck $(SHELL_FILES)
	$(PYTHON) scripts/clang_tidy.py --cache "$(CACHE)/clang-tidy"

format: lint-tools
	@clang-format-19 -i $(CXX_FILES)
	$(PYTHON) -m ruff check --fix-only --quiet
	$(PYTHON) -m ruff format

bench: build-tests test-assets bench-scheduler
	@scripts/packages.sh run test bench
	PYTHONPATH=tests $(PYTHON) bench/start.py $(BENCH_ARGS)
	$(PYTHON) bench/gateway.py build/stoker
	$(PYTHON) bench/gang_network.py
	PYTHONPATH=tests $(PYTHON) bench/shim.py

bench-scheduler: build
	@scripts/packages.sh run test
	@scripts/python-tools.sh "$(TOOLS)" test
	@scripts/conda.sh "$(CACHE)" kubernetes kubernetes-server=1.34 etcd=3.4
	PYTHONPATH=tests $(PYTHON) bench/packing.py
	PYTHONPATH=tests $(PYTHON) bench/jobs.py
	PYTHONPATH=tests $(PYTHON) bench/decisions.py "$(CACHE)/kubernetes/bin"

clean:
	rm -rf build

configure-tests:
	@scripts/packages.sh build run test
	@scripts/python-tools.sh "$(TOOLS)" build test
	@scripts/nvidia-headers.sh "$(CACHE)"
	cmake --preset default --log-level=WARNING -DSTOKER_TESTS=ON

build-tests: configure-tests build
	cmake --build build

test-assets:
	@scripts/python-tools.sh "$(TOOLS)" build test
	@scripts/test-assets.sh "$(CACHE)"

lint-tools:
	@scripts/packages.sh build lint
	@scripts/python-tools.sh "$(TOOLS)" test lint
