"""Layers that take what those before them reject, behind an accurate first gate."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.fitting import fit_clone
from skreject._base.gate import Gate, Verdict
from skreject._utils.warn import warn
from skreject.explore._accuracy_gate import by_accuracy
from skreject.explore._goal import Cascade, Goal, shares_in_turn
from skreject.explore._search import Search

_NO_GAIN = (
    "no candidate lowered the out-of-fold {} of the rows that the first layer "
    "rejects. Try a larger budget or other candidates."
)
_OWN_GATE = (
    " With no layer to pass rows to, it uses its own gate, whose risk is lower. To "
    "hold it to accept_accuracy, set max_layers=1."
)
_NO_NEED = "it rejects no row, so no candidate can help. Raise accept_accuracy."


class ByAccuracy(Goal):
    """The goal without `error_cost`: a lower risk for the rows that are passed on."""

    #: What a further layer has to lower.
    _measure = "risk"

    def __init__(self, accuracy: float | None) -> None:
        self._accuracy = accuracy

    def build(self, search: Search, n_more: int | None, budget: Fraction) -> Cascade:
        self._begin(search)
        if n_more != 0:
            self._add_layers(n_more, budget)
        self._warn_if_gate_is_shut()
        return Cascade(self.layers, search.history_table(), first_gate=self.gate)

    def _begin(self, search: Search) -> None:
        """Fit the first layer, and set its gate."""
        self._search = search
        layer, self._first = search.first_layer()
        self.layers = [layer]
        #: The first layer's gate, or None for its own.
        self.gate = None if self._accuracy is None else self._first_gate(self._accuracy)

    def _first_gate(self, accuracy: float) -> Gate:
        tested = np.isfinite(self._first.confidence)
        trial = self._first.take(tested)
        sample = self._search.sample.take(tested)
        trial.weight = sample.weight
        return by_accuracy(trial, accuracy, sample.independent_rows(trial.wrong))

    def _passed_on(self) -> NDArray:
        """Mark the rows that the first layer may reject, out of fold."""
        return (self.gate.apply(self._first) if self.gate else self._first).chance < 1

    def _add_layers(self, most: int | None, budget: Fraction) -> None:
        """Add layers while they help."""
        search = self._search
        reaching = self._passed_on()
        for n_shares in shares_in_turn(most, len(self.worth_trying(search))):
            if search.selection == "cv" and not reaching.any():
                break
            winner = self._buy_winner(search, budget, n_shares, None)
            if winner is None:
                break
            if (fitted := self._fit_layer(winner, reaching)) is None:
                search.entry(winner)["kept"] = False
                break
            layer, reaching = fitted
            self.layers.append(layer)
            search.selected.append(winner)
        if not search.selected:
            self._stand_alone()

    def _fit_layer(self, winner: int, reaching: NDArray) -> tuple[Any, NDArray] | None:
        """Fit the winner's layer, or return None if it does not help out of fold.

        `reaching` marks the rows that no layer has accepted. It is returned with the
        layer, as it stands after that layer.
        """
        search = self._search
        evaluator = self._search.evaluator
        seen = [*search.selected, winner]
        n_rows = min(search.limit, search.ledger.rows[winner])
        if search.selection == "train":
            if (batch := search.batch(seen, n_rows)) is None:
                return None
            layer = search.maker.untuned(batch.data, batch.blocks)
            return fit_clone(layer, batch.data), reaching
        if (draft := search.draft(seen, n_rows)) is None:
            return None
        rows = search.ledger.order[:n_rows]
        loss = evaluator.losses(draft.trial)
        if np.isnan((entry := search.entry(winner))["risk"]):
            entry["risk"] = search.sample.take(rows).mean(loss[rows])
        rows = rows[reaching[rows]]
        if not self._helps(draft.trial, n_rows, rows):
            return None
        reaching = np.zeros_like(reaching)
        reaching[rows] = draft.trial.chance[rows] < 1
        return draft.fit(), reaching

    def _helps(self, trial: Verdict, n_rows: int, rows: NDArray) -> bool:
        """Tell whether a layer, tried on `n_rows`, helps those that reach it."""
        search = self._search
        evaluator = self._search.evaluator
        loss = evaluator.losses(trial)
        is_clear = search.sample.take(rows).is_clear_gain
        if not is_clear(evaluator.cost - loss[rows]):
            return False
        # Any further layer may gain by answering rows that a strict gate passed on. The
        # purchase must add to that, so it also has to beat the same layer without it.
        without = search.draft(search.selected, n_rows)
        return not without or is_clear((evaluator.losses(without.trial) - loss)[rows])

    def _is_better_open(self, reaching: NDArray) -> bool:
        """Tell whether a lone first layer should go back to its own gate."""
        evaluator = self._search.evaluator
        gain = evaluator.cost - evaluator.losses(self._first)[reaching]
        return self._search.sample.take(reaching).is_clear_gain(gain)

    def _stand_alone(self) -> None:
        """Say that there is one layer, and drop a gate that was only for routing."""
        reaching = self._passed_on()
        why = _NO_GAIN.format(self._measure) if reaching.any() else _NO_NEED
        if self.gate and self._is_better_open(reaching):
            self.gate = None
            why += _OWN_GATE
        warn(f"There is one layer: {why}")

    def _warn_if_gate_is_shut(self) -> None:
        if not self._passed_on().all():
            return
        cause = "its own gate rejects them all. Raise theta"
        if self.gate is not None:
            cause = f"it reaches accept_accuracy={self._accuracy} on no part of them"
            cause += ". Lower that"
        effect = "be rejected"
        if selected := self._search.selected:
            name = self._search.source.layout.names[selected[0]]
            effect = f"pay for candidate {name!r}"
        warn(
            f"Next to every row will {effect}. The first layer answers no row out of "
            f"fold, because {cause}, or observe more columns."
        )
