BIN := .venv/bin
# The name records which ROS was sourced, so that sourcing another sets up again.
INSTALLED := .venv/installed-$(or $(ROS_DISTRO),wheels)

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/part-completion demo --out build/demo

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

$(INSTALLED): setup.py $(wildcard requirements/*.txt) scripts/install.sh scripts/generate_interfaces.py
	bash scripts/install.sh
	touch $@
