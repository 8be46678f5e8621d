PYTHON ?= $(or $(shell scripts/find-python.sh),$(error No usable Python))
BIN := .venv/bin
# One more process than CI has cores, since many tests wait for a server. The quick files come last, and fill the gaps.
SIDE_BY_SIDE := --numprocesses 3 --dist loadfile --no-loadscope-reorder
STUDIO := boxvet/labeling/studio/embedded
# Packages of the server that are published as source only. All are pure Python, so nothing is compiled.
WITHOUT_WHEELS := attr,django-ranged-fileresponse,drf-flex-fields,drf-generators,ordered-set
RESULTS := build/benchmarks
BENCHMARKS := validity effort correcting leaks report prelabel editor pull reading copies training grid metrics embedding

# Libraries are compiled as they are first used. With this variable set, every process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test quick lint tools floors installs pins faults bench scale

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	"$(PYTHON)" -m venv --clear .venv

# Compiling every library ahead of its use would take longer than installing it.
.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --no-compile --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --no-compile --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/boxvet demo

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/check_boundaries.py
	$(BIN)/deptry boxvet

test: lint tools
	$(BIN)/pytest $(SIDE_BY_SIDE)

quick: .venv/installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE) --ignore tests/end_to_end -m 'not slow'

tools: .venv/installed-dev
	@tests/install-tools.sh

floors: tools
	$(BIN)/python -m pip install uv
	$(BIN)/uv venv --clear --python $(BIN)/python build/floors
	$(BIN)/uv pip install --python build/floors --resolution lowest-direct --editable '.[diffusion,ray]'
	$(BIN)/uv pip install --python build/floors build hatchling hypothesis playwright prdc pytest pytest-timeout pytest-xdist
	build/floors/bin/pytest $(SIDE_BY_SIDE)

installs: .venv/installed-dev
	tests/try-installs.sh "$(PYTHON)"

# torch stays at the version that the tests ran on.
pins: install
	$(BIN)/python -m pip install uv
	$(BIN)/python -m pip freeze | grep -E '^torch(vision)?==' | $(BIN)/uv pip compile pyproject.toml --constraints - \
		--extra diffusion --extra ray --python-version $$(cat .python-version) --python-platform linux \
		--quiet --no-header --no-annotate --upgrade --output-file docker/constraints.txt
	echo label-studio==$$($(BIN)/python -c 'from boxvet.labeling.studio.embedded.install import VERSION; print(VERSION)') | \
		$(BIN)/uv pip compile - --overrides $(STUDIO)/overrides.txt --universal --python-version $$(cat .python-version) \
		--only-binary :all: --no-binary $(WITHOUT_WHEELS) --emit-build-options \
		--quiet --no-header --no-annotate --upgrade --output-file $(STUDIO)/requirements.txt

faults: .venv/installed-dev
	$(BIN)/python tests/support/fault_run.py $(OPTIONS)

scale: tools
	$(BIN)/python benchmarks/bench_scale.py $(OPTIONS)

.venv/installed-bench: .venv/installed-dev
	$(BIN)/python -m pip install --editable '.[bench]'
	touch $@

# Figures go to the terminal and to figures.txt, progress to progress.txt.
bench: SHELL := bash -o pipefail
bench: .venv/installed-bench tools
	@mkdir -p $(RESULTS) && rm -f $(RESULTS)/figures.txt $(RESULTS)/progress.txt
	@for name in $(BENCHMARKS); do \
		echo "== $$name"; \
		$(BIN)/python -u benchmarks/bench_$$name.py 2>>$(RESULTS)/progress.txt || { tail $(RESULTS)/progress.txt; exit 1; }; \
	done | tee $(RESULTS)/figures.txt
