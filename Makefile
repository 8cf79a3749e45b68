PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-fast check-page format pins

install: .venv/.dev

demo: .venv/.train
	$(BIN)/ssn_tf demo

test: .venv/.dev check-page
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

test-fast: .venv/.dev
	$(BIN)/python -m pytest --fast --quiet --numprocesses=2

# Lints and type-checks the report's script.
ifneq ($(CI)$(shell command -v npm),)
check-page: node_modules
	npm run --silent check
else
check-page:
	@echo "Skipped the checks of the report's script, which need Node.js."
endif

node_modules: package.json package-lock.json
	npm ci --no-audit --no-fund
	touch $@

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins every Python from 3.10 and every platform at once. Not h5py: each Python's TensorFlow asks for its own.
pins: | $(BIN)/pip
	$(BIN)/uv pip compile pyproject.toml --extra train --extra page --extra beam --extra dev --universal --python-version 3.10 \
		--no-python-downloads --no-annotate --no-emit-package h5py --custom-compile-command "make pins" -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.train: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable ".[train]"
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable ".[train,page,beam,dev]"
	touch $@ .venv/.train
