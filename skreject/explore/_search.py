"""Spending the budget: the rounds in which a layer's candidate is chosen."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from skreject._base.fitting import fit_clone
from skreject._base.gate import Verdict
from skreject._base.unwrapping import final_estimator
from skreject._utils.sample import Sample
from skreject._utils.training import TrainingSet
from skreject.explore._budget import Schedule, Spending
from skreject.explore._default import DefaultLayer
from skreject.explore._latent import LatentLayer
from skreject.explore._layers import GivenLayer
from skreject.explore._source import Source
from skreject.explore._trial import Evaluator
from skreject.purchases.orders import PurchaseError

_HISTORY_COLUMNS: dict[str, type] = {
    "round": int,
    "layer": int,
    "candidate": object,
    "rows": int,
    "spend": float,
    "risk": float,
    "kept": bool,
}

LayerMaker = GivenLayer | DefaultLayer | LatentLayer
#: Takes a candidate, its trial and the rows bought. Returns figures to rank it by,
#: the weightiest first and the least best.
Ranker = Callable[[int, Verdict, NDArray], list[float]]


class Batch(NamedTuple):
    """What a layer can learn from: those of the bought rows whose results it takes."""

    rows: NDArray
    data: TrainingSet
    #: The widths of the observed columns and of each candidate's.
    blocks: list[int]


class Draft(NamedTuple):
    """A layer that is not fitted yet, and its verdict on every row, out of fold."""

    estimator: Any
    data: TrainingSet
    trial: Verdict

    def fit(self) -> Any:
        return fit_clone(self.estimator, self.data)


@dataclass
class Search:
    """The state of one fit's exploration. Candidates are numbered as in the layout."""

    source: Source
    #: The labels, weights and groups of the source's rows.
    data: TrainingSet
    ledger: Spending
    maker: LayerMaker
    strategy: str
    selection: str
    n_jobs: int | None
    #: Called with each amount that is spent.
    report: Callable[[float], Any] = float
    selected: list[int] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    #: A layer is compared with the one before, which need not be tuned again.
    _drafts: dict[tuple[Any, ...], Draft] = field(default_factory=dict)

    @property
    def evaluator(self) -> Evaluator:
        return self.maker.evaluator

    @property
    def sample(self) -> Sample:
        return self.data.sample

    @property
    def limit(self) -> int:
        """How many rows have the earlier layers' columns. The next can use no more."""
        everything = len(self.ledger.order)
        return min((self.ledger.rows[c] for c in self.selected), default=everything)

    def history_table(self, **more: type) -> dict[str, NDArray]:
        return {
            column: np.array([entry[column] for entry in self.history], dtype=dtype)
            for column, dtype in (_HISTORY_COLUMNS | more).items()
        }

    def findings(self, layers: list[Any], n_rows: int) -> dict[str, Any]:
        """Return any fitted attributes that only this kind of layer gives a learner."""
        return {}

    def entry(self, candidate: int) -> dict[str, Any]:
        """Return a candidate's latest entry in the history."""
        name = self.source.layout.names[candidate]
        return next(e for e in reversed(self.history) if e["candidate"] == name)

    def batch(self, candidates: list[int], n_rows: int) -> Batch | None:
        """Return the first rows of the order, unless too many of them failed."""
        rows = self.ledger.order[:n_rows]
        layout = self.source.layout
        X, usable = self.source.inputs(candidates, rows)
        codes = np.unique(self.data.y[rows], return_inverse=True)[1]
        if (np.bincount(codes, usable) < np.bincount(codes).clip(max=2)).any():
            return None
        blocks = [len(layout.observed), *(len(layout.labels[c]) for c in candidates)]
        return Batch(rows[usable], self.data.subset_with(X, rows[usable]), blocks)

    def draft(self, candidates: list[int], n_rows: int) -> Draft | None:
        """Tune a layer that sees these candidates, on the first rows of the order."""
        key = *candidates, self.ledger.order[:n_rows].tobytes()
        if key in self._drafts:
            return self._drafts[key]
        if (batch := self.batch(candidates, n_rows)) is None:
            return None
        estimator, trial = self.maker.tune(batch.data, batch.blocks)
        trial = self.evaluator.mark([(batch.rows, trial)], self.data.y)
        self._drafts[key] = Draft(estimator, batch.data, trial)
        return self._drafts[key]

    def first_layer(self) -> tuple[Any, Verdict]:
        """Return the fitted layer of the observed columns, and its trial."""
        draft = self.draft([], len(self.ledger.order))
        assert draft is not None  # No result can fail before any is bought.
        if draft.data.unlabelled(final_estimator(layer := draft.fit())).any():
            raise ValueError(
                "The layer takes rows labelled -1 to be unlabelled, but the learner "
                "needs a label for every row to judge what it buys. Drop those rows."
            )
        return layer, draft.trial

    def schedule(self, candidates: list[int], strategy: str | None = None) -> Schedule:
        strategy = strategy or self.strategy
        return Schedule(strategy, self.selection, self.ledger, candidates)

    def choose(
        self, schedule: Schedule, budget: Fraction, ranker: Ranker | None = None
    ) -> int:
        """Run the rounds for one layer, and return the winner."""
        ledger = self.ledger
        limit = self.limit
        active = schedule.candidates
        cap = ledger.spent + budget
        allowance = schedule.round_budget(budget, limit)
        for rounds_left in range(schedule.n_rounds, 0, -1):
            money = cap - ledger.spent
            n_rows = max(
                ledger.affordable(active, min(allowance, money), limit), ledger.fewest
            )
            if schedule.tops_up and rounds_left == 1:
                # What the winner could not use goes to telling the last two apart.
                n_rows = max(
                    n_rows, ledger.affordable(active, money, limit, finish=True)
                )
            entries = self._buy(active, n_rows)
            rows = ledger.order[:n_rows]
            merits = []
            for candidate, entry, trial in zip(
                active, entries, self._try(active, n_rows), strict=True
            ):
                loss = self.evaluator.losses(trial)[rows]
                entry["risk"] = self.sample.take(rows).mean(loss)
                merit = ranker(candidate, trial, rows) if ranker else [entry["risk"]]
                # Of equals, the cheaper candidate is better.
                price = self.source.layout.added_price(candidate, self.selected)
                merits.append([*np.round(merit, 12), price])
            ranking = sorted(range(len(active)), key=merits.__getitem__)
            kept = ranking[: math.ceil(len(active) / 2) if schedule.halves else 1]
            for place, entry in enumerate(entries):
                entry["kept"] = place in kept
            active = [active[place] for place in sorted(kept)]
        (winner,) = active
        if schedule.tops_up:
            ledger.bring_forward(winner)
            n_rows = ledger.affordable(active, cap - ledger.spent, limit)
            if n_rows > ledger.rows[winner]:
                self._buy(active, n_rows)
        return winner

    def _buy(self, candidates: list[int], n_rows: int) -> list[dict[str, Any]]:
        """Order one round, and enter it in the ledger and the history."""
        self.source.order(candidates, self.ledger.order[:n_rows])
        number = self.history[-1]["round"] + 1 if self.history else 1
        entries = []
        for candidate in candidates:
            spend = float(self.ledger.record(candidate, n_rows))
            bought = self.ledger.order[: self.ledger.rows[candidate]]
            self.source.learn_kinds(candidate, bought)
            name = self.source.layout.names[candidate]
            layer = len(self.selected) + 1
            values = number, layer, name, n_rows, spend, np.nan, True
            entries.append(dict(zip(_HISTORY_COLUMNS, values, strict=True)))
            self.report(spend)
        self.history += entries
        return entries

    def _try(self, candidates: list[int], n_rows: int) -> list[Verdict]:
        """Return the trial of a quick layer for each candidate."""
        batches = [self.batch([*self.selected, c], n_rows) for c in candidates]
        trials = Parallel(n_jobs=self.n_jobs)(
            delayed(_try_one)(
                self.maker, batch, self.selection == "train", self._excuse(c, n_rows)
            )
            for c, batch in zip(candidates, batches, strict=True)
        )
        return [self.evaluator.mark(parts, self.data.y) for parts in trials]

    def _excuse(self, candidate: int, n_rows: int) -> ValueError:
        """Return the error to raise if the layer fails with this candidate."""
        source = self.source
        if set(source.kinds[candidate]) != {"number"}:
            where = source.describe(candidate, self.ledger.order[:n_rows])
            return PurchaseError(
                f"The results of {where} are text, and the layer could not be fitted "
                "with them. Give numbers, or an estimator that encodes the text."
            )
        gaps = " and their NaN" if source.on_missing == "pass" else ""
        return ValueError(
            "The layer could not be fitted with candidate "
            f"{source.layout.names[candidate]!r} on the {n_rows} rows bought so far. "
            f"It must take the added columns{gaps}, and may need a larger budget."
        )


def _try_one(
    maker: LayerMaker,
    batch: Batch | None,
    in_training: bool,
    excuse: ValueError,
) -> list[tuple[NDArray, Verdict]]:
    if batch is None:
        return []
    rows, data, blocks = batch
    try:
        if not in_training:
            return [(rows, maker.tune(data, blocks, quick=True)[1])]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            layer = maker.untuned(data, blocks)
            return [(rows, maker.evaluator.try_out(layer, data, in_training=True))]
    except ValueError as error:
        raise type(excuse)(f"{excuse} {error}") from error
