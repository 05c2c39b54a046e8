PYTHON ?= python3
BIN := .venv/bin

.PHONY: chat test test-model

chat: .venv/local
	@$(BIN)/cuecard chat examples/shop $(ARGS)

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest -n auto

test-model: .venv/dev
	$(BIN)/pytest -m model

# An empty file records that the extra of its name is installed.
.venv/local .venv/dev: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cuecard needs Python 3.11 or later: run make with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	@touch $@
