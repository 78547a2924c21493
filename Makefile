BIN := .venv/bin
# The name records which ROS was sourced, so that sourcing another sets up again.
INSTALLED := .venv/installed-$(or $(ROS_DISTRO),wheels)

.PHONY: demo test lint install speed gpu

demo: $(INSTALLED)
	$(BIN)/part-completion demo --out build/demo

test: $(INSTALLED)
	$(BIN)/python -m pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

speed: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed

gpu: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[cuda]"
	$(BIN)/python -c "from part_completion.geometry.kernel import choose_device; choose_device('cuda')"
	$(BIN)/python -m pytest test/test_kernels.py
	$(BIN)/python -m benchmarks.speed --device cuda fusion cases rendering live

install: $(INSTALLED)

$(INSTALLED): setup.py $(wildcard requirements/*.txt) scripts/install.sh scripts/generate_interfaces.py
	bash scripts/install.sh
	touch $@
