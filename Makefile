PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmarks

demo: .venv/installed
	$(BIN)/worstoff fit examples/adult.parquet --target income --groups sex \
		--protect groups-by-label --out adult.model --report adult.html

# A process for each core, with one thread each. A file's tests stay together, to share its fixtures.
test: .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n logical --maxprocesses 8 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	rm -rf build/api docs/api/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning docs/api build/api
	@echo "The API reference is in build/api/index.html"

benchmarks: .venv/installed
	$(BIN)/python -m benchmarks --quick

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
