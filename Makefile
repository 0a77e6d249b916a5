PYTHON ?= python3
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
RUN := $(UV) run --quiet --compile-bytecode

.PHONY: demo test lint benchmark

demo: $(UV)
	$(RUN) bayes-lds demo

test: $(UV)
	$(RUN) pytest --numprocesses 2

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache

benchmark: $(UV)
	$(RUN) python experiments/kalman_speed.py
	$(RUN) python experiments/mixture_speed.py

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
