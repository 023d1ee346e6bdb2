# `make run` and `make test` each set up .venv first. ARGS goes to Snakemake or pytest.

PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt
RECENT = import sys; assert sys.version_info >= (3, 11)

.PHONY: run quick test lint environment

# --resources comes first, since it would take a target in ARGS for one more resource.
run: .venv/installed
	$(BIN)/snakemake --resources gpu=8 --cores all $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --max-worker-restart 0 $(ARGS)

quick:
	$(MAKE) test ARGS="-m 'not real_model and not slow' $(ARGS)"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile rules

# Until an installation has worked, .venv is pointed at PYTHON again if that was named or .venv's own is unfit.
environment:
	@if ! $(BIN)/python -c '$(RECENT); import pip' 2>/dev/null || \
	    { [ '$(origin PYTHON)' != file ] && [ ! -e .venv/installed ]; }; then \
	    $(PYTHON) -c '$(RECENT)' 2>/dev/null || \
	        { echo "selfshot needs Python 3.11 or later: name one, as in 'make run PYTHON=python3.12'." >&2; exit 1; }; \
	    rm -f $(BIN)/python $(BIN)/python3* .venv/installed .venv/installed-dev; \
	    $(PYTHON) -m venv .venv; \
	fi

.venv/installed: pyproject.toml constraints.txt | environment
	@echo "Installing selfshot into .venv, which takes a few minutes."
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | environment
	@echo "Installing selfshot and its test tools into .venv, which takes a few minutes."
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed
