PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint install

install: .venv/installed

demo: .venv/installed
	test -e demo/bids/participants.tsv || { rm -rf demo/bids && $(BIN)/brainage-example demo/bids; }
	$(BIN)/brainage-bidsapp demo/bids demo/out participant
	$(BIN)/brainage-bidsapp demo/bids demo/out group

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,monai,tensorflow]'
	touch $@ .venv/installed
