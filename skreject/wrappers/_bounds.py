"""Reading the bounds of a `RiskThresholdWrapper`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._core.inputs import listing
from skreject._gates.design import Policy

_RECODED = (
    " If y has other labels, scikit-learn has recoded it, as cross_val_predict does "
    "for any method but predict. Key the bounds by 0, 1, ... in the sorted order of "
    "the labels, or take the probabilities from the classifier itself."
)


def read_policy(model: Any, classes: NDArray, y: NDArray) -> Policy:
    """Restate checked bounds by class code. y may have classes that the model lacks."""
    max_risk = model.max_risk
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
    misses = by_code("max_miss", model.max_miss or {}, set())
    max_wrong = None if model.max_wrong is None else float(model.max_wrong)
    if not (risks or misses or max_wrong):
        raise ValueError(
            "There is nothing to certify. Set max_risk, max_miss or max_wrong."
        )
    delta = 1.0 - model.confidence_level
    same_threshold = bool(model.same_threshold)
    return Policy(len(classes), risks, misses, delta, max_wrong, same_threshold)
