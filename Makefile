PYTHON ?= python3
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
RUN := $(UV) run --quiet --compile-bytecode

.PHONY: demo test lint figures benchmark

demo: $(UV)
	$(RUN) bayes-lds demo

test: $(UV)
	$(RUN) pytest --numprocesses 2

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
