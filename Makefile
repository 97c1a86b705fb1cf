BIN := .venv/bin

.PHONY: demo test

demo:
	@scripts/setup demo
	$(BIN)/patchjury demo

test:
	@scripts/setup test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto
