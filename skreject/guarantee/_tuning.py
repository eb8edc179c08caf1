"""The tuning rows of a `RiskThresholdWrapper`, which shape its tests."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._base.rounding import PROBABILITY_SLACK, find_ceiling
from skreject._utils.labels import find_marker, positions_in
from skreject._utils.prints import row_prints
from skreject._utils.repeats import find_copies
from skreject._utils.subgroups import Subgroups, find_subgroups, settle_by
from skreject._utils.tables import count_rows
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.guarantee._dealing import count_sequences, deal_in_two
from skreject.guarantee._ranking import Ranking
from skreject.guarantee.planning.forecast import Tuning

#: So many rows place a candidate to half a point of coverage, and take 290 kB.
MOST_TUNING_ROWS = 10_000


class StoredTuning(TypedDict):
    """What a model or a plan keeps of its tuning rows: their ratings and labels."""

    #: The fields of a `Tuning`.
    columns: dict[str, NDArray]
    #: The names for its column `subgroup`.
    names: list[Any]
    #: The scores are stretched at this.
    ceiling: float


def store_tuning(rating: Rating, names: list[Any], confidence: Any) -> StoredTuning:
    """Keep rated rows with their subgroups, and with their `truth` if they have one."""
    rating = rating.take(rating.is_rated)
    ceiling = find_ceiling(rating.confidence) if rating.code.size else np.inf
    has_labels = rating.truth is not None
    truth = rating.truth if has_labels else rating.code
    tuning = Tuning(
        score=rating.stretched(ceiling),
        doubt=stated_doubt(rating, confidence),
        code=rating.code.astype(np.int32),
        truth=truth.astype(np.int32),
        is_labelled=np.full(len(rating.code), has_labels),
        subgroup=rating.subgroup.astype(np.int32),
    )
    return StoredTuning(columns=tuning._asdict(), names=names, ceiling=ceiling)


def stated_doubt(rating: Rating, confidence: Any) -> NDArray:
    """Return the chance of an error, if the confidences could be probabilities.

    A forecast never trusts them fully, and no guarantee depends on their being so.
    """
    doubt = 1 - rating.confidence.astype(np.float64)
    is_in_range = np.abs(doubt - 0.5) <= 0.5 + PROBABILITY_SLACK
    if confidence in ("margin", "entropy") or not is_in_range.all():
        return np.full(len(doubt), np.nan)
    return doubt if rating.doubt is None else rating.doubt.astype(np.float64)


def ranking_of(stored: StoredTuning, *, splits_ties: bool) -> Ranking:
    """Return the ranking in which tests are designed on these rows."""
    if splits_ties:
        return Ranking.that_splits(stored["ceiling"], stored["columns"]["score"])
    return Ranking(stored["ceiling"])


def open_tuning(stored: StoredTuning, names: list[Any], ranking: Ranking) -> Tuning:
    """Return the rows, with each one's subgroup as a position in these names."""
    tuning = Tuning(**stored["columns"])
    subgroups = Subgroups(stored["names"], tuning.subgroup)
    score = ranking.spread(tuning.score)
    return tuning._replace(score=score, subgroup=subgroups.among(names))


def _without_rows(stored: StoredTuning, rating: Rating) -> StoredTuning:
    """Leave out the tuning rows that are among these, as their confidences show."""
    tuning = Tuning(**stored["columns"])
    scores = rating.take(rating.is_rated).stretched(stored["ceiling"])
    # Single precision hides the last bits, which may differ from batch to batch.
    with np.errstate(over="ignore"):
        is_copy = find_copies(scores.astype("f4"), tuning.score.astype("f4"))
    if not is_copy.any():
        return stored
    return stored | {"columns": tuning.take(~is_copy)._asdict()}


def without_labels(X: Any) -> TrainingSet:
    """Return X in the form that a rater takes."""
    return TrainingSet(X, np.zeros(count_rows(X)), has_labels=False)


def rate_pool(
    model: Any, X: Any, rows: NDArray | None = None
) -> tuple[Rating, list[Any], Any]:
    """Rate rows that have no labels. Also return the subgroups' names, and `by`."""
    rater, own_X = model._open_request(X)
    if rows is None:
        rows = np.arange(count_rows(X))
    by = settle_by(model.by, own_X)
    subgroups = find_subgroups(by, own_X)
    is_new = rater.trust is None
    rated = rater.rate_rows(without_labels(X), rows, check=is_new)
    rating = Rating(rated.code, rated.confidence, rated.doubt).with_route_of(rated)
    rating.outlay = None
    rating.subgroup = subgroups.codes[rows]
    return rating, subgroups.names, by


def rate_labelled(
    model: Any, data: TrainingSet, rows: NDArray, subgroups: Subgroups
) -> StoredTuning:
    """Return the tuning rows of a wrapper that has held out these for it."""
    rating = Rating(np.zeros(0, dtype=np.intp), np.zeros(0))
    if rows.size:
        rating = model._rater.rate_rows(data, rows, check=True)
    return _with_labels(model, rating, data.y[rows], subgroups.take(rows))


def tune_apart(
    model: Any, rating: Rating, y: NDArray, subgroups: Subgroups
) -> tuple[StoredTuning, NDArray]:
    """Return tuning rows for these shuffled new rows, and those that may certify.

    The tuning rows of `fit` serve, but for any that have come back with labels. If that
    leaves too few, some of the new rows take their place.
    """
    rows = np.arange(len(y))
    tuning = _without_rows(model._tuning, rating)
    _, own, others = deal_in_two(rows, count_sequences(model.max_risk, subgroups))
    if tuning is model._tuning or len(tuning["columns"]["score"]) >= len(own):
        return tuning, rows
    return _with_labels(model, rating.take(own), y[own], subgroups.take(own)), others


def _with_labels(
    model: Any, rating: Rating, y: NDArray, subgroups: Subgroups
) -> StoredTuning:
    rating.truth = positions_in(model.classes_, y)
    rating.subgroup = subgroups.codes
    if model._skips_unlabelled:
        rating = rating.take(~find_marker(y, -1))
    return store_tuning(rating, subgroups.names, model.confidence_)


def rate_unlabelled(model: Any, X: Any, unlabelled: Any) -> StoredTuning:
    """Return the tuning rows of a wrapper that is given these beside X."""
    try:
        rater, own = model._open_request(unlabelled)
        rows = _choose_unlabelled(own, rater.own_columns(X), model._seed)
        rating, names, _ = rate_pool(model, unlabelled, rows)
    except (ValueError, TypeError) as error:
        error.add_note("This is about unlabelled, which must be more rows like X.")
        raise
    return store_tuning(rating, names, model.confidence_)


def _choose_unlabelled(unlabelled: Any, X: Any, seed: int) -> NDArray:
    """Return the positions of the unlabelled rows that may tune a test on X."""
    if not count_rows(unlabelled):
        raise ValueError("unlabelled has no rows. Leave it out, or pass None.")
    rows = np.random.default_rng(seed).permutation(count_rows(unlabelled))
    is_copy = find_copies(row_prints(X), row_prints(unlabelled))
    if is_copy.all():
        raise ValueError(
            "unlabelled holds only rows of X. A row cannot both place the thresholds "
            "and test them, so pass other rows, or leave unlabelled out."
        )
    if is_copy.any():
        warn(
            f"unlabelled repeats {is_copy.sum()} rows of X. A row cannot both place "
            "the thresholds and test them, so they are left out of it. Pass only the "
            "rows that have no label."
        )
    return np.sort(rows[~is_copy[rows]][:MOST_TUNING_ROWS])
