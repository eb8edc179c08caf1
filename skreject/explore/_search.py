"""Spending the budget: which candidate each further layer gets."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from skreject._core.decision import final_estimator
from skreject._core.training import TrainingSet, fit_clone
from skreject._core.warn import warn
from skreject._gates.accuracy import by_accuracy
from skreject._gates.gate import Gate, Verdict
from skreject.explore._budget import Ledger, Schedule
from skreject.explore._default import DefaultLayer
from skreject.explore._layers import GivenLayer, is_clear_gain, row_losses, try_out
from skreject.explore._source import Source

_NO_GAIN = (
    "no candidate lowered the out-of-fold risk of the rows that the first layer "
    "rejects. Try a larger budget or other candidates."
)
_OWN_GATE = (
    " With no layer to pass rows to, it uses its own gate, whose risk is lower. To "
    "hold it to accept_accuracy, set max_layers=1."
)
_NO_NEED = "it rejects no row, so no candidate can help. Raise accept_accuracy."
_HISTORY_COLUMNS: dict[str, type] = {
    "round": int,
    "layer": int,
    "candidate": object,
    "rows": int,
    "spend": float,
    "risk": float,
    "kept": bool,
}


@dataclass
class Search:
    """The state of one fit's exploration. Candidates are numbered as in the layout."""

    source: Source
    y: NDArray
    #: The rows in the order of purchase, and how many a first round needs.
    order: NDArray
    fewest: int
    ledger: Ledger
    maker: GivenLayer | DefaultLayer
    cost: float
    strategy: str
    selection: str
    n_jobs: int | None
    #: Called with each amount that is spent.
    report: Callable[[float], Any]
    layers: list[Any] = field(default_factory=list)
    selected: list[int] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    #: The first layer's gate, or None for its own.
    first_gate: Gate | None = None

    @property
    def out_of_fold(self) -> bool:
        return self.selection == "cv"

    def fit_first_layer(self, accuracy: float | None) -> Verdict:
        """Fit it and set its gate. Return how it does out of fold with its own."""
        data, blocks = self.training_set([], len(self.y))
        estimator, trial = self.maker.tune(data, blocks)
        self.layers.append(fit_clone(estimator, data))
        if data.unlabelled(final_estimator(self.layers[0])).any():
            raise ValueError(
                "The layer takes rows labelled -1 to be unlabelled, but the learner "
                "needs a label for every row to judge what it buys. Drop those rows."
            )
        if accuracy is not None:
            tested = trial.take(np.isfinite(trial.confidence))
            self.first_gate = by_accuracy(tested, accuracy)
        return trial

    def _passed_on(self, first: Verdict) -> NDArray:
        """Mark the rows that the first layer may reject, out of fold."""
        return (self.first_gate.apply(first) if self.first_gate else first).chance < 1

    def add_layers(self, most: int, first: Verdict, budget: Fraction) -> None:
        """Add layers while they help. Each gets an even share of the money left."""
        reaching = self._passed_on(first)
        left = list(range(len(self.ledger.prices)))
        for stages in range(min(most, len(left)), 0, -1):
            schedule = Schedule(
                self.strategy, self.selection, self.ledger, left, self.fewest
            )
            money = budget - self.ledger.spent
            if money < schedule.least_budget or (
                self.out_of_fold and not reaching.any()
            ):
                break
            winner = self.choose(
                schedule, left, max(money / stages, schedule.least_budget)
            )
            if (fitted := self.fit_layer(winner, reaching)) is None:
                break
            layer, reaching = fitted
            self.layers.append(layer)
            self.selected.append(winner)
            left.remove(winner)
        if not self.selected:
            self._stand_alone(first)

    def _stand_alone(self, first: Verdict) -> None:
        """Say that there is one layer, and drop a gate that was only for routing."""
        reaching = self._passed_on(first)
        why = _NO_GAIN if reaching.any() else _NO_NEED
        gain = self.cost - row_losses(first, self.cost)[reaching]
        if self.first_gate is not None and is_clear_gain(gain):
            self.first_gate, why = None, why + _OWN_GATE
        warn(f"There is one layer: {why}")

    def warn_if_gate_is_shut(self, first: Verdict, accuracy: float | None) -> None:
        if not self._passed_on(first).all():
            return
        cause = "its own gate rejects them all. Raise theta"
        if self.first_gate is not None:
            cause = f"it reaches accept_accuracy={accuracy} on no part of them"
            cause += ". Lower that"
        effect = "be rejected"
        if self.selected:
            name = self.source.layout.names[self.selected[0]]
            effect = f"pay for candidate {name!r}"
        warn(
            f"Next to every row will {effect}. The first layer answers no row out of "
            f"fold, because {cause}, or observe more columns."
        )

    def history_table(self) -> dict[str, NDArray]:
        return {
            column: np.array([entry[column] for entry in self.history], dtype=dtype)
            for column, dtype in _HISTORY_COLUMNS.items()
        }

    def training_set(
        self, candidates: list[int], n_rows: int
    ) -> tuple[TrainingSet, list[int]]:
        """Return the first rows of the order, and the widths of their blocks."""
        rows, layout = self.order[:n_rows], self.source.layout
        blocks = [len(layout.observed), *(len(layout.labels[c]) for c in candidates)]
        return TrainingSet(self.source.inputs(candidates, rows), self.y[rows]), blocks

    def choose(self, schedule: Schedule, active: list[int], budget: Fraction) -> int:
        """Run the rounds for one layer, and return the winner."""
        ledger, cap = self.ledger, self.ledger.spent + budget
        # A further layer learns from rows that have all the earlier layers' columns.
        limit = min((ledger.rows[c] for c in self.selected), default=len(self.order))
        allowance = schedule.round_budget(budget, limit)
        for rounds_left in range(schedule.n_rounds, 0, -1):
            money = cap - ledger.spent
            n_rows = max(
                ledger.affordable(active, min(allowance, money), limit), self.fewest
            )
            if schedule.tops_up and rounds_left == 1:
                # What the winner could not use goes to telling the last two apart.
                n_rows = max(
                    n_rows, ledger.affordable(active, money, limit, finish=True)
                )
            entries = self._buy(active, n_rows)
            sets = [self.training_set([*self.selected, c], n_rows) for c in active]
            risks = Parallel(n_jobs=self.n_jobs)(
                delayed(_risk)(
                    self.maker, *both, self.cost, self.out_of_fold, entry["candidate"]
                )
                for both, entry in zip(sets, entries, strict=True)
            )
            # Of equal risks, the cheaper candidate is better.
            ranking = np.lexsort(
                ([float(ledger.prices[c]) for c in active], np.round(risks, 12))
            )
            kept = sorted(
                ranking[: math.ceil(len(active) / 2) if schedule.halves else 1]
            )
            for place, entry in enumerate(entries):
                entry.update(risk=risks[place], kept=place in kept)
            active = [active[place] for place in kept]
        (winner,) = active
        if schedule.tops_up:
            n_rows = ledger.affordable(active, cap - ledger.spent, limit)
            if n_rows > ledger.rows[winner]:
                self._buy(active, n_rows)
        return winner

    def _buy(self, candidates: list[int], n_rows: int) -> list[dict[str, Any]]:
        """Enter one round in the ledger and the history."""
        number = self.history[-1]["round"] + 1 if self.history else 1
        entries = []
        for candidate in candidates:
            spend = float(self.ledger.record(candidate, n_rows))
            name, layer = self.source.layout.names[candidate], len(self.selected) + 1
            values = number, layer, name, n_rows, spend, np.nan, True
            entries.append(dict(zip(_HISTORY_COLUMNS, values, strict=True)))
            self.report(spend)
        self.history += entries
        return entries

    def fit_layer(self, winner: int, reaching: NDArray) -> tuple[Any, NDArray] | None:
        """Fit the winner's layer, or return None if it does not help out of fold.

        `reaching` marks, along the order, the rows that no layer has accepted. It is
        returned with the layer, as it stands after that layer.
        """
        n_rows = min(self.ledger.rows[c] for c in [*self.selected, winner])
        data, blocks = self.training_set([*self.selected, winner], n_rows)
        if not self.out_of_fold:
            return fit_clone(self.maker.untuned(data, blocks), data), reaching
        estimator, trial = self.maker.tune(data, blocks)
        loss, reaching = row_losses(trial, self.cost), reaching[:n_rows]
        name = self.source.layout.names[winner]
        entry = next(e for e in reversed(self.history) if e["candidate"] == name)
        if np.isnan(entry["risk"]):
            entry["risk"] = loss.mean()
        # Any further layer may gain by answering rows that a strict gate passed on. The
        # purchase must add to that, so it also has to beat the same layer without it.
        entry["kept"] = is_clear_gain(self.cost - loss[reaching])
        if entry["kept"]:
            _, without = self.maker.tune(*self.training_set(self.selected, n_rows))
            gain = row_losses(without, self.cost) - loss
            entry["kept"] = is_clear_gain(gain[reaching])
        if not entry["kept"]:
            return None
        return fit_clone(estimator, data), reaching & (trial.chance < 1)


def _risk(
    maker: GivenLayer | DefaultLayer,
    data: TrainingSet,
    blocks: list[int],
    cost: float,
    out_of_fold: bool,
    name: Any,
) -> float:
    """Return a candidate's rejection risk on the rows bought so far."""
    try:
        if out_of_fold:
            _, trial = maker.tune(data, blocks, quick=True)
        else:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                trial = try_out(maker.untuned(data, blocks), data, None)
    except ValueError as error:
        raise ValueError(
            f"The layer could not be fitted with candidate {name!r} on the "
            f"{len(data.y)} rows bought so far. It must take the added columns, and "
            f"may need a larger budget. {error}"
        ) from error
    return float(row_losses(trial, cost).mean())
