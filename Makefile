PYTHON ?= python3
BIN := .venv/bin
RESULTS := build/benchmarks
BENCHMARKS := prelabel pull reading training grid metrics embedding report validity effort

.PHONY: install demo test lint bench browser

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "boxvet needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/boxvet demo

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint browser
	$(BIN)/pytest

# The system's Chromium if there is one or Debian's can be installed, else Playwright's own.
browser: .venv/installed-dev
	@test -n "$$BOXVET_CHROMIUM" || command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { test "$$(id -u)" = 0 && grep -qs '^ID=debian' /etc/os-release && apt-get update -qq \
			&& DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-liberation; } \
		|| $(BIN)/playwright install chromium

.venv/installed-bench: .venv/installed
	$(BIN)/python -m pip install --editable '.[bench]'
	touch $@

# Figures go to the terminal and to figures.txt, progress to progress.txt.
bench: SHELL := bash -o pipefail
bench: .venv/installed-bench
	@mkdir -p $(RESULTS) && rm -f $(RESULTS)/figures.txt $(RESULTS)/progress.txt
	@for name in $(BENCHMARKS); do \
		echo "== $$name"; \
		$(BIN)/python -u benchmarks/bench_$$name.py 2>>$(RESULTS)/progress.txt || { tail $(RESULTS)/progress.txt; exit 1; }; \
	done | tee $(RESULTS)/figures.txt
