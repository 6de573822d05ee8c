PYTHON ?= python3
BIN := .venv/bin
# transformers needs tokenizers 0.23, so version 1.0 is tested from a folder of its own.
TOKENIZERS_1 := .venv/tokenizers-1
# The peers are large, and the tests must not come to depend on them.
BENCH := .venv/bench

.PHONY: demo test quick lint docs bench

demo: .venv/installed
	$(BIN)/registry-core prepare pydoc --out build/pydoc --force
	$(BIN)/registry-core show build/pydoc -n 3

# The tests start many processes, and under PYTHONDONTWRITEBYTECODE each would compile the source.
test: lint docs $(TOKENIZERS_1)/installed
	$(BIN)/python -m compileall -q registry_core plugins tests
	$(BIN)/pytest -n auto --dist loadfile
	PYTHONPATH=$(CURDIR)/$(TOKENIZERS_1) $(BIN)/pytest -n auto --dist loadfile \
		tests/plugins/encoders/test_huggingface*.py tests/plugins/encoders/test_reserved.py \
		tests/released

quick: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest -q -n auto --dist loadfile @tests/quick.txt

docs: .venv/installed-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build --strict

bench: $(BENCH)/installed
	$(BENCH)/bin/python benchmarks/all.py '$(ROWS)'
	$(BENCH)/bin/python benchmarks/all.py --growth '$(ROWS)'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/*.py examples/registry_examples
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed .venv/installed-docs

$(TOKENIZERS_1)/installed: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(@D) "tokenizers>=1,<2"
	touch $@

$(BENCH)/installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/python -m pip install --quiet --editable ".[bench]"
	touch $@
