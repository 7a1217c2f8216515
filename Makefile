PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

# A second `make demo` resumes the finished run, so it only reports and writes again.
demo: $(VENV)/installed
	$(BIN)/python train_ptb.py $(if $(wildcard result-demo/model.npz),--resume result-demo,--preset small --epoch 1 --out result-demo)
	$(BIN)/python gentxt.py --model result-demo/model.npz --length 100

test: $(VENV)/installed
	$(BIN)/python -m pytest

lint: $(VENV)/installed
	$(BIN)/pip install --quiet ruff mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: requirements.txt pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -r requirements.txt
	touch $@
