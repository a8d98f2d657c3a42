PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, every process that a test starts would compile metafix anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install test test-all lint demo lock

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q metafix  # the confined worker cannot write its own bytecode
	touch $@

# Only test-all needs the train extra. Its torch is pinned, like everything in the lock file.
.venv/trainable: .venv/installed
	$(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock torch==2.13.0 --editable '.[train]'
	touch $@

test: install
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

test-all: .venv/trainable
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal --thorough

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

demo: install
	$(BIN)/metafix run tasks/durations/task.yaml --dry-run --no-model --no-learn

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml
