PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench soak models

demo: .venv/runtime
	$(BIN)/rhogate demo

# More workers than cores, since many tests wait. Without cached bytecode, each start takes seconds.
test: .venv/dev
	PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 6

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev tests/interop/node_modules
	$(BIN)/python -m tests.benchmarks.bench

soak: .venv/dev
	$(BIN)/python -m tests.benchmarks.soak

TRAIN = $(BIN)/rhogate train --seed 1

models: .venv/dev
	$(TRAIN) --fluid ammonia --temperature '-50 to 65 degC' --max-pressure '250 bara' \
	  --fallback '-60 to 70 degC' --output models/ammonia.json --plot docs/images/ammonia-errors.png
	$(TRAIN) --fluid aqueous-ammonia --temperature '-20 to 30 degC' --output models/aqueous-ammonia.json
	$(TRAIN) --fluid CO2 --temperature '-50 to 10 degC' --max-pressure '100 bara' --output models/carbon-dioxide.json
	$(TRAIN) --fluid ethylene --temperature '-104 to -10 degC' --max-pressure '60 bara' --output models/ethylene.json
	$(TRAIN) --fluid methanol --temperature '-20 to 80 degC' --max-pressure '40 bara' --output models/methanol.json
	$(TRAIN) --fluid propane --temperature '-45 to 60 degC' --max-pressure '40 bara' --output models/propane.json
	$(TRAIN) --fluid water --temperature '1 to 180 degC' --max-pressure '160 bara' --output models/water.json
	$(TRAIN) --data models/ammonia-lin2015.csv --liquid ammonia --fallback '-50 to 60 degC' \
	  --quadratic '5 degC' '631.684 kg/m3' -0.2209 -3.9741 --output models/ammonia-lin2015.json

.venv/runtime: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rhogate needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/dev: requirements-dev.txt .venv/runtime
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

tests/interop/node_modules: tests/interop/package.json
	cd tests/interop && npm install --no-package-lock --no-audit --no-fund
	touch $@
