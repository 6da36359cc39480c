PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test setup peers

demo: setup
	$(BIN)/mmvnmt demo

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

setup: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[test]'
	touch $@

# For `scripts/benchmarks` alone. nmtpytorch's own requirements no longer install.
peers: setup
	$(BIN)/pip install --no-deps nmtpytorch==4.0.0
	$(BIN)/pip install ctranslate2==4.9.5
