PYTHON ?= python3
BIN := .venv/bin

# The first of these commands that runs.
working = $(shell for name in $(1); do $$name -c '' 2>/dev/null && echo $$name && break; done)
NEWEST_PYTHON ?= $(call working,python3.14 python3.13 python3.12)
LOWEST_PYTHON ?= $(call working,python3.11)
NEWEST_VENV ?= .venv-newest
LOWEST_VENV ?= .venv-lowest
# Arguments for pytest in those two, as in: make test-newest TESTS=tests/readers
TESTS ?= -n 2 --dist loadfile
UV ?= .venv-uv/bin/uv

.PHONY: demo docs test test-all test-newest test-lowest

demo: .venv/installed
	$(BIN)/undercause demo -o out/demo --force

docs: .venv/installed-dev
	$(BIN)/mkdocs build

test: .venv/installed-dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile -m "not lengthy"

test-all: test
	$(BIN)/pytest -n 2 --dist loadfile -m lengthy

test-newest: | $(UV)
	$(UV) venv --quiet --clear --python $(or $(NEWEST_PYTHON),$(error Set NEWEST_PYTHON)) $(NEWEST_VENV)
	$(UV) pip install --quiet --python $(NEWEST_VENV) --upgrade -e '.[dev]'
	$(NEWEST_VENV)/bin/pytest $(TESTS)

# What users install is held to its lower bounds. The tools that test it are not.
test-lowest: | $(UV)
	$(UV) venv --quiet --clear --python $(or $(LOWEST_PYTHON),$(error Set LOWEST_PYTHON)) $(LOWEST_VENV)
	$(UV) pip compile --quiet --python $(LOWEST_VENV) --resolution lowest-direct --extra all \
		-o $(LOWEST_VENV)/lowest.txt pyproject.toml
	$(UV) pip install --quiet --python $(LOWEST_VENV) -c $(LOWEST_VENV)/lowest.txt -e '.[dev]'
	$(LOWEST_VENV)/bin/pytest $(TESTS)

.venv-uv/bin/uv:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.8'

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The stamp files make the installer run again only when the dependencies may have changed.
.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --quiet --python $(BIN)/python -e '.[dev]'
	touch $@ .venv/installed
