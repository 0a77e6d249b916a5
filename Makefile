PYTHON ?= python3
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
RUN := $(UV) run --quiet --compile-bytecode

.PHONY: demo test test-lowest lint docs figures benchmark

demo: $(UV)
	$(RUN) bayes-lds demo

# Idle BLAS threads would spin on the other worker's core.
test: $(UV)
	OPENBLAS_THREAD_TIMEOUT=4 $(RUN) pytest --numprocesses 2 --dist worksteal

test-lowest: $(UV)
	$(UV) venv --quiet --clear build/lowest
	$(UV) pip install --quiet --python build/lowest --resolution lowest-direct --all-extras -r pyproject.toml
	$(UV) pip freeze --quiet --python build/lowest > build/lowest.txt
	$(UV) pip install --quiet --python build/lowest --constraint build/lowest.txt --group dev --editable .
	build/lowest/bin/pytest --numprocesses 2

docs: $(UV)
	rm -rf build/pages
	mkdir -p build/pages/tests
	cp -R *.md docs experiments models paper_figs build/pages
	cp tests/test_new_model.py build/pages/tests
	$(RUN) --group docs mkdocs build --strict

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache

# make figures QUICK=1 is a small trial run, which writes only to folders named quick.
figures: $(UV)
	for study in phong_singh mispca_studies accuracy ablation denoising low_values observation multiple_imputation screening; do \
	    QUICK=$(QUICK) $(RUN) python experiments/$$study.py || exit 1; done
	QUICK=$(QUICK) $(RUN) python paper_figs/draw.py
	QUICK=$(QUICK) $(RUN) python paper_figs/cases.py

# Timings, for an otherwise idle machine. pymc-extras pins an older PyMC, so it lives apart.
benchmark: $(UV)
	for study in kalman_speed mixture_speed alignment_speed file_speed sweep; do \
	    $(RUN) --group peers python experiments/$$study.py || exit 1; done
	$(RUN) python experiments/observation.py speed
	$(RUN) python experiments/screening.py speed
	$(UV) venv --quiet --allow-existing .peer
	$(UV) pip install --quiet --compile-bytecode --python .peer pymc-extras nutpie
	$(RUN) python experiments/bayes_speed.py .peer/bin/python

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
