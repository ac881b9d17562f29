# `make lab` and `make test` set up all that they need in .venv. PYTHON must be 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The newest release of a package may have no wheel for an older Mac.
PIP := $(BIN)/python -m pip install --quiet --prefer-binary
# If no C compiler works, one comes from PyPI. Only a try can tell: a new Mac has a `cc` that always fails.
COMPILER := $(BIN)/python -c "import netkiln; netkiln.Sequential([], device='cpu')" 2>/dev/null \
	|| $(PIP) --editable ".[compiler]"

# Even an editable install copies the extension's bundle, so a new bundle is installed again.
INSTALLED := pyproject.toml widgets/netkiln_widgets/lab/labextensions/netkiln/package.json

.PHONY: lab docs pictures notebooks test test-slow test-browser check api fuzz benchmark extension

lab: $(VENV)/has-lab
	$(BIN)/netkiln lab $(ARGS)

# Builds the manual as a site in build/site.
docs: $(VENV)/has-docs
	rm -rf build/site
	$(BIN)/python docs/site/build.py

# These two remake the manual's pictures and the notebooks' outputs, in Chromium. ARGS may name the ones to remake.
pictures: $(VENV)/has-test
	$(BIN)/python docs/site/pictures.py $(ARGS)

notebooks: $(VENV)/has-test
	$(BIN)/python docs/site/outputs.py $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup -m "not slow" $(ARGS)

# These two would take `make test` too long. Each starts a JupyterLab, so they cannot share a process.
test-slow: $(VENV)/has-test
	$(BIN)/python -m pytest tests/slow $(ARGS)
	$(BIN)/python -m pytest -m slow $(ARGS)

test-browser: $(VENV)/has-test
	$(BIN)/python -m pytest tests/browser $(ARGS)

check: $(VENV)/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Adds new public names to tests/public_api.txt.
api: $(VENV)/has-test
	PYTHONPATH=docs/site $(BIN)/python tests/test_public_api.py

# ARGS is the first seed and the number of programs.
fuzz: $(VENV)/has-test
	PYTHONPATH=tests $(BIN)/python -m fuzzing $(or $(ARGS),0 2000)

benchmark: $(VENV)/has-benchmarks
	$(BIN)/python benchmarks/speed.py $(ARGS)

# Only a change to widgets/labextension needs this, and Node.
extension:
	cd widgets/labextension && npm ci --ignore-scripts && npm run format && npm run build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: $(INSTALLED) | $(BIN)/python
	$(PIP) --editable ".[$*]"
	$(COMPILER)
	touch $@
