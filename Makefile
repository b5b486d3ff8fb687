PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
PIP := $(BIN)/python -m pip install --quiet -c etc/constraints.txt

.PHONY: demo test lint docs datamodel benchmark model

demo: $(VENV)/.installed
	rm -rf demo
	$(BIN)/desi_lae_simulate demo/mock --pixels 3 --rows 400
	$(BIN)/desi_lae_afterburner --healpix all --specprod demo/mock --lae-share 0.2
	$(BIN)/desi_lae_zcatalog --specprod demo/mock --output demo/candidates.fits
	$(BIN)/python etc/compare_with_truth.py demo/mock
	$(BIN)/desi_lae_stack demo/candidates.fits --output demo/stack.fits
	$(BIN)/desi_lae_report demo/candidates.fits --stack demo/stack.fits --outdir demo/report

test: lint docs
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile

lint: $(VENV)/.test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.test-installed
	$(BIN)/sphinx-build -q -W -E doc doc/_build

datamodel: $(VENV)/.installed
	PYTHONPATH=etc $(BIN)/python -m datamodel

benchmark: $(VENV)/.test-installed
	$(BIN)/python etc/benchmark

model: $(VENV)/.installed
	$(BIN)/desi_lae_train --output py/desi_lae_afterburner/data/model.npz

$(VENV)/.installed: setup.cfg etc/constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) -e .
	touch $@

# sparclclient would bring old versions of NumPy and pandas; the tests need only its containers.
$(VENV)/.test-installed: $(VENV)/.installed
	$(PIP) -e '.[test]'
	$(PIP) --no-deps sparclclient
	touch $@
