"""The command line of the server."""

import argparse
import gc
import json
import logging
import threading
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import uvicorn

from skreject.serve._app import app_for
from skreject.serve._faults import LOG
from skreject.serve._files import load
from skreject.serve._requests import BODY
from skreject.serve._service import Service
from skreject.serve._watch import stamp_of, watch

_READERS = {".pkl": pd.read_pickle, ".parquet": pd.read_parquet}
_LAST_PORT = 65_535
# Docker kills a process ten seconds after it has asked it to stop.
_SECONDS_TO_FINISH = 5


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _LAST_PORT):
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to {_LAST_PORT}.")
    return int(text)


def _example(text: str) -> Any:
    try:
        return _READERS.get(Path(text).suffix, json.loads)(text)
    except Exception as error:
        raise argparse.ArgumentTypeError(
            f"it must be one row in JSON, or a .pkl or .parquet file: {error}"
        ) from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m skreject.serve",
        description=f"Serve a fitted model over HTTP. POST {BODY} to /predict. A row "
        "is an object if the model was fitted on named columns, and else a list. In "
        "the reply, a rejected row's label is null. GET /model lists the columns.",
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
        help="some training rows in a .pkl or .parquet file, or one valid row in JSON. "
        "It is needed only for a model that has no record of its columns",
    )
    parser.add_argument(
        "--watch",
        action="store_true",
        help="take up the file whenever it is replaced. A broken one is logged, and "
        "the old model stays",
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
    LOG.setLevel(logging.INFO)
    stamp = stamp_of(options.model)
    try:
        service = Service(load(options.model, options.trust), options.example)
    except ValueError as error:
        raise SystemExit(str(error)) from error
    # Otherwise Python would remember each warning that names a request's values.
    warnings.simplefilter("always", UserWarning)
    # Or else each full collection would stall the requests to scan the libraries.
    gc.freeze()
    if options.watch:
        arguments = service, options.model, options.trust, stamp
        threading.Thread(target=watch, args=arguments, daemon=True).start()
    uvicorn.run(
        app_for(service),
        host=options.host,
        port=options.port,
        workers=1,  # Whatever WEB_CONCURRENCY says.
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )


if __name__ == "__main__":
    _main()
