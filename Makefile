PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
RUNTIME := $(VENV)/.runtime
DEVELOPMENT := $(VENV)/.development
LOWEST := build/lowest
UV := $(BIN)/uv
INSTALL ?= $(UV) pip install -q --python $(BIN)/python

.PHONY: help demo test test-fast test-lowest lint kafka chaos soak bench bench-quick check-deploy check-image record-release lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-15s %s\n", $$1, $$2}' Makefile

demo: $(RUNTIME) ## Route a simulated help desk, and review it in the console; needs no Java or Docker
	@$(BIN)/taxoroute demo $(ARGS)

test: $(DEVELOPMENT) ## Run the tests, on a real Apache Kafka that they start
	$(BIN)/pytest -n 6 -m "not long" $(ARGS)

test-fast: $(DEVELOPMENT) ## Run only the tests that need no broker or browser
	$(BIN)/pytest -n 2 --dist worksteal -m "not broker and not browser" $(ARGS)

test-lowest: $(UV) ## Run the tests with the oldest dependencies that pyproject.toml allows
	$(UV) venv -q --clear --python 3.11 $(LOWEST)
	$(COMPILE) --all-extras --resolution lowest-direct -o $(LOWEST)/pins.txt
	$(UV) pip install -q --python $(LOWEST)/bin/python -r $(LOWEST)/pins.txt --group dev -e .
	$(LOWEST)/bin/pytest -n 6 -m "not long" $(ARGS)

lint: $(DEVELOPMENT) ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: $(DEVELOPMENT) ## Run that broker on localhost:9092 until Ctrl-C
	@$(BIN)/python -m tests.support.broker $(ARGS)

chaos: $(DEVELOPMENT) ## Run the long fault tests, then harm workers, brokers and links at random
	$(BIN)/pytest -n 3 -m long
	$(BIN)/python -m tests.faults.chaos $(ARGS)

soak: $(DEVELOPMENT) ## Route ten million outputs, watching memory and disk
	$(BIN)/python -m tests.faults.soak $(ARGS)

bench: $(DEVELOPMENT) ## Race the bare client, Kafka Streams and Quix Streams; fails on a regression
	$(if $(filter --smoke,$(ARGS)),$(BIN)/pytest -q benchmarks)
	$(BIN)/python -m benchmarks $(ARGS)

bench-quick: $(DEVELOPMENT) ## Race the bare client alone; fails on a regression
	$(BIN)/python -m benchmarks --quick $(ARGS)

check-deploy: $(DEVELOPMENT) ## Run the dashboard, rules, chart and Compose file against real tools
	deploy/checks/run $(ARGS)

check-image: ## Build the image and run the demo in it
	deploy/checks/image

record-release: $(DEVELOPMENT) ## Record what this version offers, so that no later one breaks it
	$(BIN)/python -m tests.released.record

lock: $(UV) ## Pin the dependencies again
	$(COMPILE) -o requirements.lock
	$(COMPILE) --extra console --extra msk --extra protoc -c requirements.lock -o requirements-image.lock
	$(COMPILE) --extra console --extra msk --extra parquet --extra protoc --group dev -c requirements-image.lock -o requirements-dev.lock

COMPILE = $(UV) pip compile pyproject.toml -q --universal --python-version 3.11 --no-annotate --no-header

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c requirements-dev.lock uv

$(RUNTIME): pyproject.toml requirements.lock requirements-image.lock | $(UV)
	$(INSTALL) -r requirements.lock -c requirements-image.lock -e ".[console]"
	@touch $@

$(DEVELOPMENT): $(RUNTIME) requirements-dev.lock
	$(INSTALL) -r requirements-dev.lock
	@touch $@
