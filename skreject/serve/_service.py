"""The model in service, and the way from the bodies of requests to their replies."""

import threading
from itertools import islice
from typing import Any

from fastapi import Response

from skreject.serve._answers import answer
from skreject.serve._example import try_example
from skreject.serve._faults import LOG, explain, server_fault
from skreject.serve._metrics import Metrics
from skreject.serve._model import ServedModel
from skreject.serve._replies import Answer, Refusal, reply_with
from skreject.serve._requests import Query, read_query
from skreject.serve._state import is_stopped


class Service:
    """Answers with one state of one model at a time, and follows any change."""

    def __init__(self, model: Any, example: Any) -> None:
        self._example = example
        self._lock = threading.Lock()
        self.metrics = Metrics()
        self.take_up(model)

    def take_up(self, model: Any) -> None:
        """Serve this model from now on, or raise and keep the old one."""
        try:
            served = ServedModel.of(model, self._example)
            try_example(served, self._example)
        except (TypeError, ValueError) as error:
            raise ValueError(f"This model cannot be served. {error}") from error
        with self._lock:
            self._model = model
            self._put_in_service(served)

    def current(self) -> ServedModel:
        """Return the model as it is now, since its owner may have updated it."""
        with self._lock:
            if not self.latest.is_state_of(self._model):
                self._put_in_service(ServedModel.of(self._model, self._example))
            return self.latest

    def _put_in_service(self, served: ServedModel) -> None:
        self.latest = served
        LOG.info("Serving the model %s.", served.fingerprint)
        if is_stopped(served.rejector):
            LOG.warning("The model %s rejects every row.", served.fingerprint)

    def reply_to_all(self, bodies: list[bytes]) -> list[Response]:
        """Return a reply for each body. This never raises."""
        try:
            return self._reply_to_all(self.current(), bodies)
        except BaseException as error:
            fault = server_fault(error)
            return [fault.reply() for _ in bodies]

    def _reply_to_all(self, served: ServedModel, bodies: list[bytes]) -> list[Response]:
        replies = {}
        queries = {}
        for number, body in enumerate(bodies):
            try:
                queries[number] = read_query(body, served.checker, served.form)
            except Refusal as refusal:
                replies[number] = refusal.reply()
            except Exception as error:
                replies[number] = server_fault(error).reply()
        found = self._fill(served, list(queries.values()))
        replies.update(zip(queries, found, strict=True))
        return [replies[number] for number in range(len(bodies))]

    def _fill(self, served: ServedModel, queries: list[Query]) -> list[Response]:
        """Answer in one call. If that fails, halve them to find who is at fault."""
        if len(queries) > 1 and served.can_spend:
            return [reply for query in queries for reply in self._fill(served, [query])]
        rows = [row for query in queries for row in query.rows]
        try:
            answers = iter(answer(served, rows, proba=any(q.proba for q in queries)))
        except BaseException as error:  # A panic in polars is no Exception.
            if len(queries) == 1:
                return [explain(error, served, rows).reply()]
        else:
            return [self._reply(q, list(islice(answers, len(q.rows)))) for q in queries]
        half = len(queries) // 2
        return self._fill(served, queries[:half]) + self._fill(served, queries[half:])

    def _reply(self, query: Query, answers: list[Answer]) -> Response:
        for number, each in enumerate(answers):
            each.id = None if query.ids is None else query.ids[number]
            each.proba = each.proba if query.proba else None
        self.metrics.count_rows(answers)
        return reply_with(list(map(vars, answers)))
