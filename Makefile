PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
READY := .venv/.ready

# `make test K8S=1.30` chooses the Kubernetes version, as it does for every target that starts a cluster.
ifdef K8S
export CLOUDCTL_SANDBOX_KUBERNETES := $(K8S)
endif

.PHONY: setup demo test test-long test-oldest e2e dist lint bench chaos format generated pins clean

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt \
		--editable '.[sandbox]' --group dev
	touch $@

demo: $(READY)
	$(BIN)/cloudctl sandbox --demo

# Many tests wait on a real process, so it takes five workers to keep two cores busy.
# Tests start cloudctl hundreds of times, so its bytecode is kept even where the shell says otherwise.
PYTEST = PYTHONDONTWRITEBYTECODE= PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest
# These would make `test` half as long again. CI runs both targets.
LONG := tests/chaos/test_runs.py tests/retirement/test_crashes.py tests/retirement/test_surge_crashes.py \
	tests/retirement/test_whole_roll.py tests/commands/test_queue_terraform.py

test: $(READY) $(BIN)/promtool
	$(PYTEST) -n 5 --dist loadfile --no-loadscope-reorder $(addprefix --ignore=,$(LONG)) $(ARGS)

test-long: $(READY)
	$(PYTEST) -n 4 --dist worksteal $(LONG) $(ARGS)

# The main job, the drain, and those of the chart's tests that reach a cluster.
ON_OLDEST := tests/sandbox/test_versions.py tests/daemon/test_main_job.py tests/tagging tests/lifecycle \
	tests/drain tests/retirement/test_drain.py tests/interruptions/test_processes.py \
	tests/chart/test_install.py tests/chart/test_protection.py tests/chart/test_running.py tests/chart/test_tables.py

test-oldest: $(READY)
	$(MAKE) test ARGS="$(ON_OLDEST) $(ARGS)" \
		K8S=$$($(BIN)/python -c 'from cloudctl.sandbox.binaries import OLDEST; print(OLDEST)')

$(BIN)/promtool: | $(READY)
	.ci/install-promtool $@

# Needs root, so neither `test` nor CI runs it.
e2e: $(READY)
	$(BIN)/python -m tests.e2e $(ARGS)

dist: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" release/dist.sh

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(READY)
	$(BIN)/python -m benchmarks.chaos $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

generated: $(READY)
	$(BIN)/python -m release.key_tables docs/reference/configuration.md
	$(BIN)/python charts/generate.py

pins: $(READY)
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		--extra sandbox --group dev --group dist --output-file constraints.txt pyproject.toml

clean:
	rm -rf .venv dist .hypothesis .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
