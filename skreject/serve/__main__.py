"""The command line of the server."""

import argparse
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import uvicorn

from skreject.serve._app import make_app
from skreject.serve._files import load_model

_LAST_PORT = 65_535


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _LAST_PORT):
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to {_LAST_PORT}.")
    return int(text)


def _example(text: str) -> Any:
    try:
        return pd.read_parquet(text) if text.endswith(".parquet") else json.loads(text)
    except (ImportError, OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(
            f"it must be one row in JSON, or the path of a .parquet file: {error}"
        ) from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m skreject.serve", description="Serve a fitted model over HTTP."
    )
    parser.add_argument(
        "model",
        type=Path,
        help="a .skops file, or else a pickle or joblib file. Loading either of the "
        "last two runs code, so serve only those that you trust",
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on. The default is reachable from this machine "
        "only. There is no authentication",
    )
    parser.add_argument("--port", type=_port, default=8000, help="by default 8000")
    parser.add_argument(
        "--example",
        type=_example,
        help='a valid row in JSON, such as \'{"ward": "icu"}\', or a .parquet file of '
        "some. It declares the types of the columns that a Pipeline's steps read",
    )
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="TYPE",
        help="a further type that a .skops file may hold. It can be repeated",
    )
    return parser


def _main() -> None:
    options = _parser().parse_args()
    logging.basicConfig(format="%(levelname)s:  %(message)s")
    try:
        app = make_app(load_model(options.model, options.trust), options.example)
    except ValueError as error:
        raise SystemExit(str(error)) from error
    # Otherwise Python would remember each warning that names a request's values.
    warnings.simplefilter("always", UserWarning)
    uvicorn.run(app, host=options.host, port=options.port)


if __name__ == "__main__":
    _main()
