"""Layers that a row buys only while they are worth their price."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from skreject._gates.gate import Gate, Verdict
from skreject.cascade.stopping import Offer, Plan, plan_stops
from skreject.explore._search import Draft, Search


def worth_trying(search: Search, error_cost: float) -> list[int]:
    """Return the candidates left that cost less than passing the row to a person."""
    layout, most = search.source.layout, error_cost * search.examiner.cost
    left = (c for c in range(len(layout.names)) if c not in search.selected)
    return [c for c in left if layout.added_price(c, search.selected) < most]


class ByTotal:
    """Builds the layers of a learner with `error_cost`, beginning with the first."""

    def __init__(self, search: Search, error_cost: float) -> None:
        self._search, self._error_cost = search, error_cost
        layer, trial = search.first_layer()
        self.layers = [layer]
        #: For each layer, the gate that stops rows there.
        self.stops = [Gate(-np.inf)]
        self._offers = [Offer(trial, search.examiner.losses(trial), 0.0)]

    def _price(self, candidate: int) -> float:
        """Return, in errors, what a candidate would add to a row's bill."""
        search = self._search
        price = search.source.layout.added_price(candidate, search.selected)
        return price / self._error_cost

    def _offer(self, candidate: int, trial: Verdict) -> Offer:
        return Offer(trial, self._search.examiner.losses(trial), self._price(candidate))

    def _plan(self, offers: list[Offer], rows: NDArray) -> tuple[float, Plan]:
        """Return the mean total of these rows, and the gates that give it."""
        sample = self._search.sample.take(rows)
        plan = plan_stops([offer.take(rows) for offer in offers], sample.weight)
        return sample.mean(plan.totals), plan

    def _rank(self, candidate: int, trial: Verdict, rows: NDArray) -> list[float]:
        """Rank by the cascade's total. If no row would buy, rank as if all did."""
        offer = self._offer(candidate, trial)
        total, _ = self._plan([*self._offers, offer], rows)
        self._search.entry(candidate)["total"] = total * self._error_cost
        return [total, self._plan([offer], rows)[0]]

    def add_layers(self, most: int, budget: Fraction) -> None:
        """Try a chain of layers, and keep as much of it as gives the least total."""
        search, ledger = self._search, self._search.ledger
        drafts: list[Draft] = []
        for stages in range(min(most, len(ledger.rows)), 0, -1):
            left = worth_trying(search, self._error_cost)
            if not left or (winner := self._choose(left, budget, stages)) is None:
                break
            n_rows = min(search.limit, ledger.rows[winner])
            entry, rows = search.entry(winner), ledger.order[:n_rows]
            entry.setdefault("total", np.nan)
            if (draft := search.draft([*search.selected, winner], n_rows)) is None:
                entry["kept"] = False
                break
            offer = self._offer(winner, draft.trial)
            if np.isnan(entry["risk"]):
                entry["risk"] = search.sample.take(rows).mean(offer.loss[rows])
                self._rank(winner, draft.trial, rows)
            self._offers.append(offer)
            drafts.append(draft)
            search.selected.append(winner)
            total, plan = self._plan(self._offers, rows)
            if total < self._plan(self._offers[: len(self.stops)], rows)[0] - 1e-12:
                self.stops = plan.gates
        n_kept = len(self.stops) - 1
        for candidate in search.selected[n_kept:]:
            search.entry(candidate)["kept"] = False
        del search.selected[n_kept:]
        self.layers += [draft.fit() for draft in drafts[:n_kept]]

    def _choose(self, left: list[int], budget: Fraction, stages: int) -> int | None:
        """Return the next layer's candidate, or None if the money has run out."""
        search = self._search
        money = budget - search.ledger.spent
        if search.ledger.cost(left, search.limit) <= money:
            return search.choose(search.schedule(left, "uniform"), money, self._rank)
        schedule = search.schedule(left)
        if money < schedule.least_budget:
            return None
        share = max(money / stages, schedule.least_budget)
        return search.choose(schedule, share, self._rank)
