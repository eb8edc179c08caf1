"""Layers that a row buys only while they are worth their price."""

from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Verdict
from skreject.cascade.stopping import Offer, plan_stops
from skreject.explore._goal import Cascade, Goal, shares_in_turn
from skreject.explore._hindsight import CalibratedTrial, may_know_more, steady_losses
from skreject.explore._search import Draft, Search


class ByTotal(Goal):
    """The goal with `error_cost`: the least money, spent or lost."""

    imposes_costs = True

    def __init__(self, error_cost: float) -> None:
        self._error_cost = error_cost

    def worth_trying(self, search: Search) -> list[int]:
        """Return the candidates that cost less than passing the row to a person."""
        referral = self._error_cost * search.evaluator.cost
        price_of = partial(search.source.layout.added_price, earlier=search.selected)
        return [c for c in super().worth_trying(search) if price_of(c) < referral]

    def build(self, search: Search, n_more: int | None, budget: Fraction) -> Cascade:
        self._search = search
        layer, trial = search.first_layer()
        self.layers = [layer]
        #: For each layer, the gate that stops rows there.
        self.stops = [Gate(-np.inf)]
        #: Every layer that was tried in turn, with what it adds to a bill, in errors.
        self._chain = [(self._calibrated(trial), 0.0)]
        self._add_layers(n_more, budget)
        return Cascade(self.layers, search.history_table(total=float), stops=self.stops)

    def _calibrated(self, trial: Verdict) -> CalibratedTrial:
        data = self._search.data
        classes = self._search.evaluator.classes
        codes = np.searchsorted(classes, data.y)
        return CalibratedTrial.of(trial, codes, len(classes), data.sample)

    def _link(self, candidate: int, trial: Verdict) -> tuple[CalibratedTrial, float]:
        search = self._search
        price = search.source.layout.added_price(candidate, search.selected)
        return self._calibrated(trial), price / self._error_cost

    def _offers(
        self, chain: list[tuple[CalibratedTrial, float]], rows: NDArray
    ) -> list[Offer]:
        search = self._search
        layers = [layer for layer, _ in chain]
        losses = steady_losses(layers, rows, search.sample, search.evaluator)
        return [
            Offer(layer.trial.take(rows), loss, price)
            for (layer, price), loss in zip(chain, losses, strict=True)
        ]

    def _plan(self, offers: list[Offer], rows: NDArray) -> tuple[float, list[Gate]]:
        """Return the mean total of these rows, and the gates that give it."""
        sample = self._search.sample.take(rows)
        gates, totals = plan_stops(offers, sample.weight)
        return sample.mean(totals), gates

    def _rank(self, candidate: int, trial: Verdict, rows: NDArray) -> list[float]:
        """Rank by the cascade's total. If no row would buy, rank as if all did."""
        offers = self._offers([*self._chain, self._link(candidate, trial)], rows)
        total, _ = self._plan(offers, rows)
        self._search.entry(candidate)["total"] = total * self._error_cost
        return [total, self._plan(offers[-1:], rows)[0]]

    def _add_layers(self, most: int | None, budget: Fraction) -> None:
        """Try a chain of layers, and keep as much of it as gives the least total."""
        search = self._search
        ledger = self._search.ledger
        drafts: list[Draft] = []
        for n_shares in shares_in_turn(most, len(ledger.rows)):
            # A test may pay only for the one that it leads to, but two in a row do not.
            if most is None and len(self._chain) > len(self.stops) + 1:
                break
            winner = self._buy_winner(search, budget, n_shares, self._rank)
            if winner is None:
                break
            n_rows = min(search.limit, ledger.rows[winner])
            entry = search.entry(winner)
            rows = ledger.order[:n_rows]
            entry.setdefault("total", np.nan)
            if (draft := search.draft([*search.selected, winner], n_rows)) is None:
                entry["kept"] = False
                break
            if np.isnan(entry["risk"]):
                loss = search.evaluator.losses(draft.trial)[rows]
                entry["risk"] = search.sample.take(rows).mean(loss)
                self._rank(winner, draft.trial, rows)
            self._chain.append(self._link(winner, draft.trial))
            drafts.append(draft)
            search.selected.append(winner)
            offers = self._offers(self._chain, rows)
            total, gates = self._plan(offers, rows)
            pays = total < self._plan(offers[: len(self.stops)], rows)[0] - 1e-12
            layers = [layer for layer, _ in self._chain]
            if pays and may_know_more(layers, rows, search.sample):
                self.stops = gates
        n_kept = len(self.stops) - 1
        for candidate in search.selected[n_kept:]:
            search.entry(candidate)["kept"] = False
        del search.selected[n_kept:]
        self.layers += [draft.fit() for draft in drafts[:n_kept]]
