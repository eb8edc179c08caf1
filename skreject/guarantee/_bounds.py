"""Reading the bounds of a `RiskThresholdWrapper`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.inputs import listing
from skreject._utils.params import check_bound, refuse
from skreject.guarantee._design import Policy

_OUT_OF_SCOPE = " To bound the answers to a label that it lacks, y needs rows of that."
_RECODED = (
    " If y has other labels, scikit-learn has recoded it, as cross_val_predict does "
    "for any method but predict. Key the bounds by 0, 1, ... in the sorted order of "
    "the labels, or take the probabilities from the classifier itself."
)


def check_max_miss(name: str, max_miss: Any) -> None:
    """Require a bound for each of some classes."""
    if not isinstance(max_miss, Mapping):
        raise refuse(name, "None or a dict, such as {'toxic': 0.05}", max_miss)
    check_bound(name, max_miss)


def read_policy(model: Any, classes: NDArray, y: NDArray | None) -> Policy:
    """Restate checked bounds by class code.

    y may have labels that the model lacks. For a plan it is None, and could have any.
    """
    max_risk = model.max_risk
    codes = {label: code for code, label in enumerate(classes.tolist())}
    are_codes = list(codes) == list(codes.values())

    max_miss = model.max_miss or {}
    known = codes.keys() | (max_miss if y is None else np.unique(y).tolist())

    def by_code(name: str, levels: Mapping, codes: dict[Any, int]) -> dict[Any, float]:
        if unknown := [key for key in levels if key not in known]:
            raise ValueError(
                f"{name} lists {listing(unknown)}, but the model's classes are "
                f"{listing(classes)}.{_OUT_OF_SCOPE if name == 'max_miss' else ''}"
                f"{_RECODED if are_codes else ''}"
            )
        given = {code: levels.get(label) for label, code in codes.items()}
        return {code: float(v) for code, v in given.items() if v is not None}

    risks: dict[int | None, float] = {}
    if isinstance(max_risk, Mapping):
        risks = by_code("max_risk", max_risk, codes)
        if unlisted := [label for label in codes if label not in max_risk]:
            raise ValueError(
                f"max_risk must list every class, and lacks {listing(unlisted)}. Give "
                "None for a class whose answers need no bound."
            )
    elif max_risk is not None:
        risks = {None: float(max_risk)}

    bounded = {label for label, level in max_miss.items() if level is not None}
    out_of_scope = tuple(sorted(bounded - codes.keys(), key=str))
    other_codes = {label: len(codes) + k for k, label in enumerate(out_of_scope)}
    misses = by_code("max_miss", max_miss, codes | other_codes)
    max_wrong = None if model.max_wrong is None else float(model.max_wrong)
    if not (risks or misses or max_wrong):
        raise ValueError(
            "There is nothing to certify. Set max_risk, max_miss or max_wrong."
        )
    return Policy(
        n_classes=len(classes),
        max_risk=risks,
        max_miss=misses,
        delta=1.0 - model.confidence_level,
        max_wrong=max_wrong,
        same_threshold=bool(model.same_threshold),
        out_of_scope=out_of_scope,
        splits_ties=model.tie_break == "hash",
    )


def labels_of(policy: Policy, classes: NDArray) -> NDArray:
    """Return the label for each of a policy's codes."""
    return np.array([*classes.tolist(), *policy.out_of_scope], dtype=object)
