PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-fast format pins

install: .venv/.dev

demo: .venv/.train
	$(BIN)/ssn_tf demo

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

test-fast: .venv/.dev
	$(BIN)/python -m pytest --fast --quiet --numprocesses=2

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins every Python from 3.10 and every platform at once.
pins: | $(BIN)/pip
	$(BIN)/uv pip compile pyproject.toml --extra train --extra beam --extra dev --universal --python-version 3.10 \
		--no-python-downloads --no-annotate --custom-compile-command "make pins" -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.train: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable ".[train]"
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable ".[train,beam,dev]"
	touch $@ .venv/.train
