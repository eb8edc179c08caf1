"""Reading the bounds of a `RiskThresholdWrapper`, and keeping its candidates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.inputs import listing
from skreject._gates.gate import Rating, split_rows
from skreject._gates.guarantee import expected_errors, forecast_risks, place_candidates
from skreject._gates.policy import Candidates, Policy
from skreject._gates.rounding import restretch

# Fewer tuning rows leave candidates over a sixth of the coverage apart. Such a part of
# the rows borrows those of a wider part.
_LEAST_TUNING = 5
_RECODED = (
    " If y has other labels, scikit-learn has recoded it, as cross_val_predict does "
    "for any method but predict. Key the bounds by 0, 1, ... in the sorted order of "
    "the labels, or take the probabilities from the classifier itself."
)

#: A subgroup's name in a tuple, which is empty for all rows; a class, or None for all;
#: and the candidates with their forecast. Stored models hold lists of these.
Placed = tuple[tuple[Any, ...], int | None, tuple[NDArray, NDArray]]


def read_policy(
    max_risk: Any, max_miss: Any, confidence_level: float, classes: NDArray, y: NDArray
) -> Policy:
    """Restate checked bounds by class code. y may have classes that the model lacks."""
    codes = {label: code for code, label in enumerate(classes.tolist())}
    are_codes = list(codes) == list(codes.values())

    def by_code(name: str, levels: Mapping, idle: set[Any]) -> dict[Any, float]:
        if unknown := [key for key in levels if key not in codes and key not in idle]:
            raise ValueError(
                f"{name} lists {listing(unknown)}, but the model's classes are "
                f"{listing(classes)}.{_RECODED if are_codes else ''}"
            )
        given = {code: levels.get(label) for label, code in codes.items()}
        return {code: float(v) for code, v in given.items() if v is not None}

    risks: dict[int | None, float] = {}
    if isinstance(max_risk, Mapping):
        risks = by_code("max_risk", max_risk, set(np.unique(y).tolist()))
        if unlisted := [label for label in codes if label not in max_risk]:
            raise ValueError(
                f"max_risk must list every class, and lacks {listing(unlisted)}. Give "
                "None for a class whose answers need no bound."
            )
    elif max_risk is not None:
        risks = {None: float(max_risk)}
    misses = by_code("max_miss", max_miss or {}, set())
    if not (risks or misses):
        raise ValueError("There is nothing to certify. Set max_risk or max_miss.")
    return Policy(len(classes), risks, misses, 1.0 - confidence_level)


def place_in_parts(
    rating: Rating, ceiling: float, n_classes: int, names: list[Any] | None
) -> list[Placed]:
    """Return candidates for each class, and for each subgroup and class within it."""
    scores = rating.stretched(ceiling)
    expected = expected_errors(rating.confidence, rating.wrong)

    def place(rows: Any) -> tuple[NDArray, NDArray]:
        candidates = place_candidates(scores[rows])
        return candidates, forecast_risks(scores[rows], expected[rows], candidates)

    placed: list[Placed] = []
    for code in range(n_classes):
        rows = np.flatnonzero(rating.code == code)
        if len(rows) < _LEAST_TUNING:
            rows = np.arange(len(rating.code))
        placed.append(((), code, place(rows)))
    if names is None:
        return placed
    for name, rows in zip(names, split_rows(rating.subgroup, len(names)), strict=True):
        codes = rating.code[rows]
        parts = {code: rows[codes == code] for code in np.unique(codes).tolist()}
        for key, part in (parts | {None: rows}).items():
            if len(part) >= _LEAST_TUNING:
                placed.append(((name,), key, place(part)))
    return placed


def look_up(
    placed: Sequence[Placed],
    overall: NDArray,
    names: Any,
    tuning_ceiling: float,
    ceiling: float,
) -> Candidates:
    """Give each part its own candidates, or else its class's, or else the `overall`.

    A few tuning rows may have stayed under a lower ceiling than the certifying rows.
    """
    table = {(scope, code): found for scope, code, found in placed}

    def candidates(subgroup: int, code: int | None) -> tuple[NDArray, Any]:
        found = table.get(((), code), (overall, np.nan))
        if names:
            found = table.get(((names[subgroup],), code), found)
        thresholds, forecast = found
        return restretch(thresholds, tuning_ceiling, ceiling), forecast

    return candidates
