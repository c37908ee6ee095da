# Needs only Python and make. Everything is installed inside this folder.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := .venv/bin
# Many tests wait for a server, so this is quicker than one worker for each of two cores.
JOBS := -n 3 --dist loadfile

.PHONY: run test lint bench install programs

run: install
	@$(RUN)/paw $(if $(MODEL),--model '$(MODEL)')

test: install
	$(RUN)/pytest $(JOBS) --ignore tests/isolated
	$(RUN)/python -m tests.isolated $(JOBS) tests/isolated

# The real servers that some tests run. They need npm and Node 22.
programs: $(UV)
	mkdir -p .tools/npm && cp tests/programs/package.json .tools/npm/
	PATH="$(CURDIR)/.tools/node/bin:$$PATH" npm install --prefix .tools/npm --silent --ignore-scripts --no-audit
	$(UV) venv --quiet --allow-existing .tools/synapse
	$(UV) pip install --quiet --python .tools/synapse matrix-synapse==1.163.2

lint: install
	$(RUN)/ruff check .
	$(RUN)/ruff format --check .
	$(RUN)/mypy
	$(RUN)/lint-imports

bench: install
	$(RUN)/python -m bench $(ARGS)

install: $(UV)
	@$(UV) sync --locked --all-extras --quiet

# Debian and Ubuntu ship Python without ensurepip, so a system pip is the second way in.
$(UV):
	@echo "Installing paw's dependencies into .venv. This happens once."
	@{ $(PYTHON) -m venv .tools >/dev/null 2>&1 && .tools/bin/python -m pip install --quiet uv; } \
		|| { rm -rf .tools && $(PYTHON) -m pip install --quiet --target .tools uv; } \
		|| { echo "Python needs venv or pip. On Debian: apt install python3-venv"; exit 1; }
