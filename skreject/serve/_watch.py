"""Taking up a model's file whenever it is replaced."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skreject.serve._faults import LOG
from skreject.serve._files import load
from skreject.serve._service import Service

_SECONDS_BETWEEN_LOOKS = 0.05


def stamp_of(path: Path) -> Any:
    """Return what changes with the file, or None while there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def watch(service: Service, path: Path, trust: Iterable[str], stamp: Any) -> None:
    """Follow the file for ever. The model in service was read at this stamp."""
    last_seen = stamp
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        seen = stamp_of(path)
        is_at_rest = seen == last_seen
        last_seen = seen
        if is_at_rest and seen != stamp:
            stamp = seen
            _take_up(service, path, trust, stamp)


def _take_up(service: Service, path: Path, trust: Iterable[str], stamp: Any) -> None:
    try:
        model = load(path, trust)
        # If it was written to meanwhile, it may be half of each model.
        if stamp_of(path) == stamp:
            service.take_up(model)
    except BaseException as error:  # A pickle runs code, which must not end the watch.
        service.metrics.bad_files.inc()
        old = service.latest.fingerprint
        LOG.error("%s was not taken up, and the model %s stays. %s", path, old, error)
