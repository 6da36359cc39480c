PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test setup peers

demo: setup
	$(BIN)/mmvnmt demo
	@printf '\nAnd real English into German, with the model that comes with the project:\n'
	$(BIN)/mmvnmt translate --path examples/multi30k/model \
	  "Two dogs are playing in the snow." "A woman in a red jacket is riding a bike down the street."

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
