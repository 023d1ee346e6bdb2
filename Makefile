# `make run` and `make test` each set up .venv first. ARGS goes to Snakemake or pytest.

PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run quick test lint

# --resources comes first, since it would take a target in ARGS for one more resource.
run: .venv/installed
	$(BIN)/snakemake --resources gpu=8 --cores all $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

quick:
	$(MAKE) test ARGS="-m 'not real_model and not slow' $(ARGS)"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile rules

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing selfshot into .venv, which takes a few minutes."
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing selfshot and its test tools into .venv, which takes a few minutes."
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed
