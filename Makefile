PYTHON ?= python3
BIN := .venv/bin
# Which tests `make test` runs. These kinds need more than pip installs by default; MARKERS= runs every test.
MARKERS ?= not c and not mlir_opt and not opencl and not peers and not browser and not scans

.PHONY: demo test lint bench reference

demo: .venv/has-lamina
	$(BIN)/lamina run examples/quickstart/sketch.lam examples/quickstart/coffee.jpg -o sketch.png
	@echo "Wrote sketch.png"

test: .venv/has-test
	$(BIN)/python -m compileall -q lamina
	$(BIN)/python -m pytest -q -n auto --dist loadgroup -m "$(MARKERS)"

lint: .venv/has-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

bench: .venv/has-benchmarks
	$(BIN)/python benchmarks/run.py --quick
	$(BIN)/python benchmarks/library.py
	$(BIN)/python benchmarks/networks.py
	$(BIN)/python benchmarks/networks.py --int8
	$(BIN)/python benchmarks/registration.py
	$(BIN)/python benchmarks/opencl.py
	$(BIN)/python benchmarks/overheads.py
	$(BIN)/python benchmarks/from_c.py
	$(BIN)/python benchmarks/streams.py
	$(BIN)/python benchmarks/parboil.py
	$(BIN)/python benchmarks/everything.py

reference: .venv/has-lamina
	for page in passes dialects; do \
	  LAMINA_NO_INSTALLED_PLUGINS=1 $(BIN)/lamina-opt --print-reference=$$page -o docs/reference/$$page.md; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-lamina: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check --no-compile -e '.[$*]'
	@touch $@
