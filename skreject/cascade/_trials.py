"""Trying cascades of some of the stages, on rows that those were not fitted on."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Verdict
from skreject._base.loss import answer_loss, rejection_loss
from skreject._utils.labels import positions_in
from skreject._utils.training import TrainingSet
from skreject.calibration.fitting import Calibration
from skreject.cascade._blend import Blend, combine
from skreject.cascade._budget import loss_at_any_cost, plan_on_budget
from skreject.cascade._judge import Judge
from skreject.cascade._outputs import has_output
from skreject.cascade.stopping import (
    Offer,
    Plan,
    cheapest_stages,
    plan_stops,
    stages_that_pay,
)


class _Step(NamedTuple):
    """Where the rows stand after a stage, if all of them go so far."""

    proba: NDArray
    blend: Blend | None
    verdict: Verdict
    #: The loss of each row's best answer, whether or not that is given.
    loss: NDArray


class Trials:
    """The held-out probabilities of all stages, and the cascades that they make."""

    def __init__(
        self,
        stages: list[Calibration],
        rows: NDArray,
        data: TrainingSet,
        judge: Judge,
        *,
        blends: bool,
    ) -> None:
        self.judge = judge
        self.blends = blends
        self.y = data.y[rows]
        self.sample = data.sample.take(rows)
        self.outputs = []
        for stage in stages:
            proba = judge.no_outputs(len(data.y))
            proba[stage.rows] = judge.for_all_classes(stage.classifier, stage.held_out)
            self.outputs.append(proba[rows])
        self._steps: dict[tuple[int, ...], _Step] = {}

    def by_total(self, prices: list[float]) -> tuple[list[int], Plan]:
        """Return the stages and stops of least total. Prices are in errors here."""

        def plan_for(kept: list[int]) -> Plan:
            offers = []
            for stage, step in zip(kept, self.steps(kept), strict=True):
                loss = rejection_loss(step.loss, step.verdict.chance, self.judge.theta)
                offers.append(self._offer(stage, step, loss, prices[stage]))
            return plan_stops(offers, self.sample.weight)

        kept = cheapest_stages(plan_for, len(prices), self.sample)
        return stages_that_pay(plan_for, kept, self.sample)

    def on_budget(self, prices: list[float], budget: float) -> tuple[list[int], Plan]:
        """Return the stages and stops that a budget buys. All of that is in money."""
        matrix = self.judge.cost_matrix
        worst = 1.0 if matrix is None else float(matrix.max())

        def plan_for(kept: list[int]) -> Plan:
            if not self._can_afford(kept, prices, budget):
                worse_than_any = np.full(len(self.y), 2 * worst)
                return Plan([], worse_than_any)
            offers = []
            for stage, step in zip(kept, self.steps(kept), strict=True):
                loss = loss_at_any_cost(step.loss, 1 - step.verdict.confidence, worst)
                offers.append(self._offer(stage, step, loss, prices[stage]))
            return plan_on_budget(offers, self.sample, budget)

        # Every row pays for the first stage, so that must be within the budget.
        first = next(stage for stage, price in enumerate(prices) if price <= budget)
        return stages_that_pay(plan_for, list(range(first, len(prices))), self.sample)

    def _can_afford(self, kept: list[int], prices: list[float], budget: float) -> bool:
        """Tell whether the budget takes each row as far as its first usable output."""
        spend = np.zeros(len(self.y))
        is_waiting = np.ones(len(self.y), dtype=bool)
        for stage in kept:
            spend += prices[stage] * is_waiting
            is_waiting &= ~has_output(self.outputs[stage])
        return self.sample.mean(budget - spend) >= 0

    def steps(self, kept: list[int]) -> list[_Step]:
        """Return the step after each of these stages, in a cascade of just them."""
        steps = []
        earlier = self.judge.no_outputs(len(self.y))
        for depth in range(len(kept)):
            path = tuple(kept[: depth + 1])
            if path not in self._steps:
                self._steps[path] = self._step(earlier, self.outputs[kept[depth]])
            steps.append(self._steps[path])
            earlier = steps[-1].proba
        return steps

    def _step(self, earlier: NDArray, later: NDArray) -> _Step:
        classes = self.judge.classes
        blend = None
        if self.blends:
            codes = positions_in(classes, self.y)
            blend = Blend.fit(earlier, later, codes, self.sample)
        proba = combine(earlier, later, blend)
        verdict = self.judge.decide(proba)
        answers = classes[verdict.code]
        loss = answer_loss(self.y, answers, classes, self.judge.cost_matrix)
        return _Step(proba, blend, verdict, loss)

    def _offer(self, stage: int, step: _Step, loss: NDArray, price: float) -> Offer:
        is_usable = has_output(self.outputs[stage])
        confidence = np.where(is_usable, step.verdict.confidence, -np.inf)
        rating = replace(step.verdict, confidence=confidence)
        return Offer(rating, loss, price, passes_over=True)


def rows_to_try(
    stages: list[Calibration], learns: list[bool], weight: NDArray
) -> NDArray:
    """Return the rows that were held out from all stages that learn.

    A frozen stage has seen none. It may lack rows too, and is then passed over there.
    """
    rows = np.flatnonzero(weight > 0)
    for stage in compress(stages, learns):
        rows = np.intersect1d(rows, stage.rows)
    return rows
