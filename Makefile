PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest
SMOKE_TESTS := src tests/cli/test_commands.py tests/cli/test_formats.py tests/dask/test_commands.py \
	tests/storage/test_model_file.py
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-lowest lint docs benchmarks

demo: .venv/core
	$(BIN)/worstoff fit examples/adult.parquet --target income --groups sex \
		--protect groups-by-label --out adult.model --report adult.html

# A process for each core, with one thread each. A file's tests stay together, to share its fixtures.
test: .venv/dev
	$(ONE_THREAD) $(BIN)/pytest -q -n logical --maxprocesses 8 --dist loadfile

# Every dependency at the lowest version that pyproject.toml allows, without torch.
test-lowest: .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[dask,skops]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) pytest pytest-xdist hypothesis
	$(ONE_THREAD) PYTHONDONTWRITEBYTECODE= $(LOWEST)/bin/pytest -q -n 2 --dist loadfile $(SMOKE_TESTS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev
	rm -rf build/api docs/api/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning docs/api build/api
	@echo "The API reference is in build/api/index.html"

benchmarks: .venv/dev
	$(BIN)/python -m benchmarks --quick

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/core
	@echo "Installing the development tools and torch. On Linux, its usual CUDA build is a download of about 3 GB."
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
