PYTHON ?= python3
BIN := .venv/bin
FOLDERS := collection features hardware inference kernels orchestration registry reporting training
# So many test files at once, with a thread each: the threads of two trainings would mostly wait for each other.
AT_ONCE = OMP_NUM_THREADS=1 PYTEST_ADDOPTS="$(PYTEST_ADDOPTS) -n $(1) --dist loadfile --no-loadscope-reorder"
BASE_TESTS := -p base_install -m "not slow" tests/collection tests/features tests/hardware tests/inference tests/onnx_eta

# A copy of the published runs beside the checkout saves their download.
PUBLISHED := $(or $(ONNX_ETA_PUBLISHED),$(abspath $(wildcard ../shared/published-runs/onnx-predict-*.tar.gz)))
RESNET = $(shell $(BIN)/python -c "import onnx; print(*onnx.__path__)")/backend/test/data/light/light_resnet50.onnx

.PHONY: run published starter bank search pretrained transfer footprint fleet install test test-slow test-base test-lowest lint

run: install
	$(BIN)/onnx-eta run

published: install
	ONNX_ETA_PUBLISHED="$(PUBLISHED)" $(BIN)/onnx-eta import --published
	$(BIN)/onnx-eta train
	$(BIN)/onnx-eta predict "$(RESNET)" --machine xeon_plat --machine epyc --machine xeon

starter: install
	ONNX_ETA_PUBLISHED="$(PUBLISHED)" $(BIN)/python scripts/build_starter.py

bank: install
	$(BIN)/python scripts/record_bank.py

search: install
	$(BIN)/python scripts/search_for_errors.py

pretrained: install
	$(BIN)/python scripts/build_pretrained.py

transfer: install
	ONNX_ETA_PUBLISHED="$(PUBLISHED)" $(BIN)/python scripts/build_transfer.py

footprint: install
	$(BIN)/python scripts/build_footprint.py

fleet: install
	$(BIN)/onnx-eta fleet

install: .venv/installed

# pip would compile on one core. Some libraries hold files for other versions of Python, which fail.
.venv/installed: pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[pipeline,dev]"
	$(BIN)/python -m compileall -qq -j 0 .venv/lib onnx_eta $(FOLDERS) || true
	touch $@

test: install
	$(call AT_ONCE,2) $(BIN)/pytest -m "not slow"

# A third worker uses the time in which the tests of servers wait.
test-slow: install
	$(call AT_ONCE,3) $(BIN)/pytest -m "slow and not alone"
	$(BIN)/pytest -m "slow and alone"

# The tests that need no extra, in a new base install: with the newest libraries, or the oldest that we allow.
test-base: RESOLUTION := highest
test-lowest: RESOLUTION := lowest-direct
test-base test-lowest:
	$(PYTHON) -m venv --clear build/$@
	build/$@/bin/pip install --quiet uv
	build/$@/bin/python -m uv pip install --quiet --resolution $(RESOLUTION) --editable ".[test]"
	$(call AT_ONCE,2) build/$@/bin/pytest $(BASE_TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typecheck && mkdir -p .typecheck/onnx_eta
	for path in onnx_eta/*.py onnx_eta/*.pyi onnx_eta/api onnx_eta/cli $(FOLDERS); do ln -s ../../$$path .typecheck/onnx_eta/; done
	$(BIN)/mypy
	cd .typecheck && ../$(BIN)/lint-imports ../pyproject.toml --no-cache
