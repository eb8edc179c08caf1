"""The same as `python -m skreject.serve`, for programs that call this script."""

import runpy
from typing import Any

from fastapi import FastAPI

import skreject.serve


def make_app(model: Any, example: dict[str, Any] | None = None) -> FastAPI:
    """Build the app, or end the program if the model cannot be served."""
    try:
        return skreject.serve.make_app(model, example)
    except ValueError as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    runpy.run_module("skreject.serve", run_name="__main__")
