"""The search and the cascade of latent layers.

A layer is kept if it foretells the labels better than the one before, on the rows that
reach it. Once it has shown which rows are hidden, the first layer is fitted again on
that.
"""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Verdict
from skreject._utils.tables import append_columns, take_columns
from skreject._utils.training import TrainingSet
from skreject.explore._by_accuracy import ByAccuracy
from skreject.explore._latent import guess_columns
from skreject.explore._search import Batch, Draft, Search
from skreject.hidden.trials import ignores_from, teach, warn_if_unfounded

# These are rules of thumb, whose effect `benchmarks/hidden_class.py` measures.

# For each bought row a layer borrows up to three more, at a tenth of the weight. With
# a few thousand rows of its own it needs none.
_BORROWED = 3
_BORROWED_WEIGHT = 0.1
_ENOUGH_ROWS = 2000
# A layer is kept if it makes the labels likelier by so many standard errors.
_CLEAR_GAIN = 0.75


class _FittedDraft(Draft):
    def fit(self) -> Any:
        return self.estimator


@dataclass
class LatentSearch(Search):
    """A search whose layers also learn from rows that nothing was bought for.

    Their values are guessed from the observed columns. Otherwise a layer of few rows
    would know those columns worse than the first layer does.
    """

    #: The rows of the latest layer that saw each list of candidates.
    _rows: dict[tuple[int, ...], NDArray] = field(default_factory=dict)

    def batch(self, candidates: list[int], n_rows: int) -> Batch | None:
        """Return the batch in the order of X, which its `hidden_proba_` then has."""
        if (batch := super().batch(candidates, n_rows)) is None:
            return None
        order = np.argsort(batch.rows)
        self._rows[*candidates,] = batch.rows[order]
        return Batch(batch.rows[order], batch.data.subset(order), batch.blocks)

    def draft(self, candidates: list[int], n_rows: int) -> Draft | None:
        if (batch := self.batch(candidates, n_rows)) is None:
            return None
        room = min(_BORROWED * n_rows, max(_ENOUGH_ROWS - n_rows, 0))
        rows = np.union1d(batch.rows, self.ledger.order[n_rows:][:room])
        data = batch.data
        is_bought = np.isin(rows, batch.rows)
        if not is_bought.all():
            data = self._with_guesses(batch, candidates, rows, is_bought)
        self._rows[*candidates,] = rows
        layer, trial = self.maker.tune(data, batch.blocks)
        if candidates and ignores_from(layer["latent"], sum(batch.blocks[:-1])):
            return None  # Whatever it gains, it does not owe to the purchase.
        trial = self.evaluator.mark([(batch.rows, trial.take(is_bought))], self.data.y)
        return _FittedDraft(layer, data, trial)

    def _with_guesses(
        self, batch: Batch, candidates: list[int], rows: NDArray, is_bought: NDArray
    ) -> TrainingSet:
        observed, _ = self.source.inputs([], rows)
        added = [*range(batch.blocks[0], sum(batch.blocks))]
        values = guess_columns(observed, is_bought, take_columns(batch.data.X, added))
        names = [name for c in candidates for name in self.source.layout.labels[c]]
        X = append_columns(observed, values, names, ["number"] * len(names))
        data = self.data.subset_with(X, rows)
        weights = data.row_weights * np.where(is_bought, 1.0, _BORROWED_WEIGHT)
        return replace(data, weights=weights)

    def teach_first(self, layer: Any, hidden: NDArray) -> Verdict:
        """Refit the first layer on what later ones know, and return its new trial."""
        rows = self._rows[()]
        X, _ = self.source.inputs([], rows)
        data = self.data.subset_with(layer["scale"].transform(X), rows)
        trial = teach(layer["latent"], data, hidden[rows])
        return self.evaluator.mark([(rows, trial)], self.data.y)

    def findings(self, layers: list[Any], n_rows: int) -> dict[str, Any]:
        last = layers[-1][-1]
        warn_if_unfounded(last)
        proba = np.full(n_rows, np.nan)
        proba[self.source.row_numbers] = self.hidden_proba(layers)
        return {
            "evidence_": last.evidence_,
            "found_": last.found_,
            "hidden_proba_": proba,
        }

    def hidden_proba(self, layers: list[Any]) -> NDArray:
        """Return each row's chance of being hidden, by the last layer that had it."""
        proba = np.empty(len(self.data.y))
        for depth, layer in enumerate(layers):
            proba[self._rows[*self.selected[:depth],]] = layer[-1].hidden_proba_
        return proba


class ByLikelihood(ByAccuracy):
    """The goal of latent layers: a higher likelihood of the labels."""

    _search: LatentSearch
    _measure = "log loss"

    def _begin(self, search: Search) -> None:
        super()._begin(search)
        self._codes = np.searchsorted(search.evaluator.classes, search.data.y)
        #: Those of the layers so far.
        self._trials = [self._first]

    def _first_gate(self, accuracy: float) -> Gate:
        # The accuracy on the labels would count a hidden row as right half the time.
        # Chances of error that run from 0 to twice the allowance average out at it.
        return Gate(max(1 - 2 * (1 - accuracy), 0.0))

    def _add_layers(self, most: int | None, budget: Fraction) -> None:
        """Add layers. Then refit the first on who they show to be hidden, and gate it.

        Alone, it takes some hidden rows for label noise, and is too sure of them.
        """
        super()._add_layers(most, budget)
        if self.gate is None or self._accuracy is None or len(self._trials) < 2:
            return
        hidden = self._search.hidden_proba(self.layers)
        self._first = self._search.teach_first(self.layers[0], hidden)
        self._first.wrong = hidden + (1 - hidden) * (self._first.code != self._codes)
        narrow = super()._first_gate(self._accuracy)
        self.gate = max(self.gate, narrow, key=lambda gate: gate.threshold)

    def _log_likelihood(self, trial: Verdict, rows: NDArray) -> NDArray:
        return np.log(np.asarray(trial.scores)[rows, self._codes[rows]].clip(min=1e-12))

    def _helps(self, trial: Verdict, n_rows: int, rows: NDArray) -> bool:
        # The risk would not show a gain: a hidden row is rejected with or without it.
        rows = rows[np.isfinite(trial.confidence[rows])]
        before, after = (
            self._log_likelihood(t, rows) for t in (self._trials[-1], trial)
        )
        sample = self._search.sample.take(rows)
        if helps := sample.is_clear_gain(after - before, _CLEAR_GAIN):
            self._trials.append(trial)
        return helps

    def _is_better_open(self, reaching: NDArray) -> bool:
        return True
