PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

# A second `make demo` resumes the finished run, so it only reports and writes again.
demo: $(VENV)/installed
	$(BIN)/python train_ptb.py $(if $(wildcard result-demo/model.npz),--resume result-demo,--preset auto --epoch 2 --out result-demo)
	$(BIN)/python gentxt.py --model result-demo

test: $(VENV)/installed
	$(BIN)/python -m pytest

# What `pip install .` gives, used from a folder outside the checkout. The wheel is built from a
# copy of the source, because a build rewrites rnnlm/_chainer, on which the editable install runs.
.PHONY: test-wheel
test-wheel:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; unset PYTHONPATH; \
	mkdir "$$scratch/source"; \
	tar -cf - --exclude _chainer *.py pyproject.toml README.md LICENSE ptb_data rnnlm \
		| tar -xf - -C "$$scratch/source"; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	cd "$$scratch"; \
	venv/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source; \
	rm -rf source; \
	venv/bin/pip install --quiet dist/*.whl; \
	venv/bin/ptb-train --test --out result; \
	venv/bin/ptb-gentxt --model result/best.npz --primetext "the company said" --length 10; \
	echo "prices rose" | venv/bin/ptb-score --model result/best.npz; \
	venv/bin/ptb-plot result

# The gpu tests, on a card if there is one and otherwise on tests/emulator, which needs g++.
# The emulator hooks into CuPy's private parts, hence the exact version. Its products are
# small, and BLAS threads would only wait for each other.
GPU_VENV ?= .venv-gpu
CARD = $(shell nvidia-smi -L 2>/dev/null | grep -m 1 '^GPU')
.PHONY: test-gpu
test-gpu: $(GPU_VENV)/installed
	OMP_NUM_THREADS=1 $(GPU_VENV)/bin/python -m pytest $(if $(CARD),,-p tests.emulator) -m gpu --gpu=0
	OMP_NUM_THREADS=1 $(GPU_VENV)/bin/python -m pytest -p tests.emulator tests/test_kernels.py

$(GPU_VENV)/installed: pyproject.toml setup.py Makefile
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/pip install --quiet -e '.[test]' cupy-cuda12x==14.3.0 \
		'cuda-toolkit[cudart,nvrtc]==12.*' $(if $(CARD),'cupy-cuda12x[ctk]')
	touch $@

lint: $(VENV)/installed
	$(BIN)/pip install --quiet ruff mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: requirements.txt pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -r requirements.txt
	touch $@
