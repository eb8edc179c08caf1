"""Reading the bounds of a `RiskThresholdWrapper`, and keeping its candidates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.inputs import listing
from skreject._core.subgroups import Subgroups
from skreject._gates.gate import Rating, split_rows
from skreject._gates.guarantee import place_candidates
from skreject._gates.policy import Policy

# With fewer placing rows, a part of the rows borrows the candidates of a wider part.
_LEAST_PLACING = 5


def read_policy(
    max_risk: Any, max_miss: Any, confidence_level: float, classes: NDArray, y: NDArray
) -> Policy:
    """Restate checked bounds by class code. y may have classes that the model lacks."""
    codes = {label: code for code, label in enumerate(classes.tolist())}

    def by_code(name: str, levels: Mapping, idle: set[Any]) -> dict[Any, float]:
        if unknown := [key for key in levels if key not in codes and key not in idle]:
            raise ValueError(
                f"{name} lists {listing(unknown)}, but the model's classes are "
                f"{listing(classes)}."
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
    rating: Rating, ceiling: float, n_classes: int, subgroups: Subgroups | None
) -> list[tuple[tuple[Any, ...], int | None, NDArray]]:
    """Return candidates for each class, and for each subgroup and class within it.

    An entry has the subgroup's name in a tuple, which is empty for all rows, the class
    or None, and the candidates. Stored models hold these lists.
    """
    scores = rating.stretched(ceiling)
    placed: list[tuple[tuple[Any, ...], int | None, NDArray]] = []
    for code in range(n_classes):
        own = scores[rating.code == code]
        enough = len(own) >= _LEAST_PLACING
        placed.append(((), code, place_candidates(own if enough else scores)))
    if subgroups is None:
        return placed
    members = split_rows(subgroups.codes, len(subgroups.names))
    for name, rows in zip(subgroups.names, members, strict=True):
        codes = rating.code[rows]
        parts = {code: rows[codes == code] for code in np.unique(codes).tolist()}
        for key, part in (parts | {None: rows}).items():
            if len(part) >= _LEAST_PLACING:
                placed.append(((name,), key, place_candidates(scores[part])))
    return placed
