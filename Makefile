PYTHON ?= python3

BIN := .venv/bin
READY := .venv/.ready

CHECK_PYTHON = $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	echo "gatepost needs Python 3.11 or newer; $(PYTHON) is: $$($(PYTHON) -V 2>&1)" >&2; \
	echo "Name another, as in: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; exit 1; }
EXTRAS = import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"], sep=",")
PIP = -m pip --disable-pip-version-check --no-input

# $(call install,VENV,PIP OPTIONS). Dependency groups need pip 25.1.
# Its output is shown only if it fails, and stdin is left for `make demo`.
install = { $(1)/bin/python $(PIP) install 'pip>=25.1' && \
	$(1)/bin/python $(PIP) install $(2) --group dev --editable ".[$$($(1)/bin/python -c '$(EXTRAS)')]"; \
	} </dev/null >$(1)/install.log 2>&1 || { tail -n 30 $(1)/install.log >&2; exit 1; }

.PHONY: setup test lint demo pin

setup: $(READY)
	@:

test: setup
	$(BIN)/pytest -n 2 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-logo

demo: setup
	@$(BIN)/python demo.py

# Resolves afresh in a throwaway environment, so that nothing installed by hand gets pinned.
pin:
	@$(CHECK_PYTHON)
	@set -e; tmp=$$(mktemp -d); trap 'rm -rf "$$tmp"' EXIT; \
	$(PYTHON) -m venv "$$tmp"; \
	$(call install,"$$tmp"); \
	echo '# The versions that are tested. `make pin` writes this file.' >"$$tmp/pins"; \
	"$$tmp/bin/python" -m pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools >>"$$tmp/pins"; \
	cp "$$tmp/pins" constraints.txt

# An existing environment is added to, never rebuilt: something may be running from it.
$(READY): pyproject.toml constraints.txt
	@test -x $(BIN)/python || $(CHECK_PYTHON)
	@echo "Installing gatepost and its tools into .venv (under a minute) ..." >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv </dev/null || { rm -f $(BIN)/python; exit 1; }
	@test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip >/dev/null </dev/null
	@$(call install,.venv,--constraint constraints.txt)
	@touch $@
