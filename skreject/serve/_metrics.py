"""What `GET /metrics` counts."""

from collections import Counter as Tally

from fastapi import Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Info,
    generate_latest,
)

from skreject.serve._model import ServedModel
from skreject.serve._replies import Answer
from skreject.serve._state import is_stopped

_OUTCOMES = {
    "": "accepted",
    "uncertain": "rejected",
    "veto": "rejected",
    "waiting": "waiting",
}


class Metrics:
    """The counters of one app, since its process started."""

    def __init__(self) -> None:
        self._counters = CollectorRegistry()
        own = {"namespace": "skreject", "registry": self._counters}
        rows = Counter("rows", "Rows in replies.", ["outcome", "reason"], **own)  # type: ignore[arg-type]
        self._rows = {r: rows.labels(outcome, r) for r, outcome in _OUTCOMES.items()}
        self.requests = Counter("requests", "Requests to /predict.", ["status"], **own)  # type: ignore[arg-type]
        self.bad_files = Counter("bad_files", "Files that were not taken up.", **own)  # type: ignore[arg-type]

    def count_rows(self, answers: list[Answer]) -> None:
        for reason, count in Tally(each.reason for each in answers).items():
            self._rows[reason].inc(count)

    def write(self, served: ServedModel) -> Response:
        """Return the counters and the model's state, in Prometheus' text format."""
        state = CollectorRegistry()
        name = Info("skreject_model", "The model in service.", registry=state)
        name.info({"model": served.fingerprint})
        stopped = Gauge("skreject_stopped", "1 if it answers no row.", registry=state)
        stopped.set(is_stopped(served.rejector))
        if hasattr(served.rejector, "debt_"):
            debt = Gauge("skreject_debt", "The error budget's debt.", registry=state)
            debt.set(served.rejector.debt_)
        text = generate_latest(self._counters) + generate_latest(state)
        return Response(text, media_type=CONTENT_TYPE_LATEST)
