PYTHON ?= python3
BIN := .venv/bin
FOLDERS := collection features kernels orchestration registry reporting training

# A copy of the published runs beside the checkout saves their download.
ONNX_ETA_PUBLISHED ?= $(abspath $(wildcard ../shared/published-runs/onnx-predict-*.tar.gz))

.PHONY: run published install test test-slow lint

run: published

published: install
	ONNX_ETA_PUBLISHED="$(ONNX_ETA_PUBLISHED)" $(BIN)/onnx-eta run

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[pipeline,dev]"
	touch $@

test: install
	$(BIN)/pytest -m "not slow"

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typecheck && mkdir -p .typecheck/onnx_eta
	for path in onnx_eta/*.py onnx_eta/cli $(FOLDERS); do ln -s ../../$$path .typecheck/onnx_eta/; done
	$(BIN)/mypy
	cd .typecheck && ../$(BIN)/lint-imports ../pyproject.toml --no-cache
