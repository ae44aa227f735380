# Each target installs what it needs into $(VENV), and needs only Python 3.11 or later.

PYTHON = python3
VENV = .venv
BIN = $(VENV)/bin
OLDEST = build/oldest
DEMO = build/demo
BIGS = $(BIN)/bigs --store $(DEMO)/bigs.db

.PHONY: demo test test-oldest lint bench soak docs

# The BIGS workflow starts from an empty store, so its job is always job 1.
demo: $(VENV)/installed-report
	@rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/bigs train datasets/flats.csv --label price -o $(DEMO)/flats.model
	$(BIN)/bigs explain $(DEMO)/flats.model
	$(BIN)/bigs report $(DEMO)/flats.model -o $(DEMO)/flats.html
	$(BIN)/bigs predict $(DEMO)/flats.model datasets/flats.csv --keep id -o $(DEMO)/prices.csv
	$(BIN)/bigs export $(DEMO)/flats.model sql --table flats --keep id -o $(DEMO)/flats.sql
	$(BIGS) drop.table test
	$(BIGS) import.file datasets/iris0.csv test 1 jobs/annotatedCsv.parser
	$(BIGS) job.load jobs/sgd-logit-iris.job
	$(BIGS) job.submit 1
	$(BIGS) worker
	$(BIGS) validation.summary 1

test: $(VENV)/installed-test
	$(BIN)/python -m compileall -q bigs
	$(BIN)/pytest -n 2 --dist worksteal

# On the lower bounds of the libraries. TESTS may name some of the tests.
test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest -n 2 --dist worksteal $(TESTS)

$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(PYTHON) tests/oldest.py > $(OLDEST)/constraints.txt
	$(OLDEST)/bin/pip install --quiet --disable-pip-version-check --constraint $(OLDEST)/constraints.txt --editable ".[test]"
	@touch $@

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA is the folder of the real tables, which benchmarks/real_tables.py names.
# As in an ordinary installation, the timed commands find their bytecode ready.
bench: $(VENV)/installed-bench
	$(BIN)/python -m compileall -q bigs
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.trust

soak: $(VENV)/installed-test
	$(BIN)/python -m benchmarks.soak

docs: $(VENV)/installed
	$(BIN)/python docs/generate.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
