VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PROTO_OUT ?= sidecar
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: install demo test lint chaos bench protos

install: $(READY)

$(READY): pyproject.toml
	python3 -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[all]' --group dev
	touch $@

demo: $(READY)
	$(BIN)/authroute demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(READY)
	$(BIN)/pytest tests/chaos

bench: $(READY)
	$(BIN)/python -m tests.benchmarks

protos: $(READY)
	$(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) \
		--grpc_python_out=$(PROTO_OUT) protos/authroute/v1/router.proto
