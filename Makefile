PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(shell find svmkit -name '*.pyx' -o -name '*.px[di]')

.PHONY: demo test test-lowest test-newest test-free-threaded lint package bounds asan api benchmark

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-lowest test-newest test-free-threaded:
	.ci/versions $(@:test-%=%)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter svmkit/%,$(SOURCES))
	$(BIN)/mypy

package:
	PYTHON=$(PYTHON) .ci/package

bounds asan: .venv/installed
	.ci/checked $@

api: .venv/installed
	$(BIN)/python docs/write_api.py

benchmark: .venv/installed
	$(BIN)/python benchmarks/race.py

.venv/installed: $(SOURCES)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@
