"""All that models which were pickled by an earlier release need in order to open.

A pickle holds an object's attributes, and names its class. So such a class keeps its
module and name, and an attribute that is added later gets a line in a table here.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: By class, the attributes that old objects lack, with values that keep their answers.
#: These are the ones that `__init__` sets.
_ADDED: dict[str, dict[str, Any]] = {
    "Wrapper": {"veto": None},
    "CoverageThresholdWrapper": {"by": None, "shuffle": True},
    "RiskThresholdWrapper": {
        "max_miss": None,
        "max_wrong": None,
        "by": None,
        "same_threshold": False,
        "shuffle": True,
    },
    "CascadeClassifier": {"budget": None, "blend": False, "on_missing": "raise"},
    "NoveltyDetector": {"metric": "standardised"},
    "HiddenClassClassifier": {"scaling": None},
    "ExploratoryLearner": {
        "fees": None,
        "error_cost": None,
        "cost_matrix": None,
        "on_missing": "raise",
    },
    # Version 0.1 learned from an oracle's columns by position.
    "Layout": {"aligns_by_name": False, "fees": ()},
    "LabelPlan": {"_open_columns": [], "_vetoes": None},
    "_RejectionScorer": {"_requests": {}},
}
#: The same for those that `fit` sets.
_ADDED_BY_FIT: dict[str, dict[str, Any]] = {
    "Rejector": {"_gate_fields": {}, "_input_form": {}},
    # Without safe leads, the classifier's `predict` is asked for every label.
    "Wrapper": {"veto_": None, "_shares": None, "_safe_leads": None},
    "LearnedConfidence": {"_safe_leads": None},
    "CoverageThresholdWrapper": {"_by": None, "subgroups_": None},
    "RiskThresholdWrapper": {
        "_by": None,
        "subgroups_": None,
        "certificate_": None,
        "_skips_unlabelled": False,
        "_output_limits": (),
        "_needs_double": False,
        "_rejects_waiting": False,
        "_rejects_failed": False,
    },
    "ExploratoryLearner": {"cost_matrix_": None, "_stop_fields": None, "_kinds": None},
    "CascadeClassifier": {"_commonest": 0},
    "NoveltyDetector": {"_directions": None},
    "HiddenClassClassifier": {"_scale": None},
    "BlockScaler": {"_means": None},
}


class Upgradable:
    """A class whose old pickles are brought up to date as they are loaded.

    It comes before `BaseEstimator` among the bases.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _upgraded(type(self), state)
        if hasattr(super(), "__setstate__"):
            super().__setstate__(state)  # type: ignore[misc]
        else:
            vars(self).update(state)


def _upgraded(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    names = [base.__name__ for base in kind.__mro__ if issubclass(base, Upgradable)]
    is_fitted = any(key.endswith("_") and not key.startswith("_") for key in state)
    added: dict[str, Any] = {}
    for name in names:
        added |= _ADDED.get(name, {})
        if is_fitted:
            added |= _ADDED_BY_FIT.get(name, {})
    if (certificate := state.get("certificate_")) is not None:
        for column in "date", "versions", "digest":
            certificate.setdefault(column, [None] * len(certificate["bound"]))
    return added | _derived(names, state) | state


def _derived(names: list[str], state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that follow from what old versions kept in their place."""
    if "RejectOptionClassifier" in names and "classes_" in state:
        return {"calibration_": state["calibration"]}
    if "CoverageThresholdWrapper" in names and "_tolerance" in state:
        return {
            "_gate_fields": {"tolerance": state["_tolerance"]},
            "_tosses_fresh_coins": state["_hash_precision"] is None,
        }
    if "RiskThresholdWrapper" in names and "_candidates" in state:
        # The candidates of version 0.1 are not stretched.
        ceiling = state.get("_ceiling", np.inf)
        return {"_tuning": _as_tuning_rows(state["_candidates"], ceiling)}
    if "CascadeClassifier" in names and "estimators_" in state:
        return {"_blends": [None] * len(state["estimators_"])}
    if "Decision" in names and "reason" not in state:
        return {"reason": np.where(state["accepted"], "", "uncertain")}
    return {}


def _as_tuning_rows(candidates: NDArray, ceiling: float) -> dict[str, Any]:
    """An old model kept only quantiles of its tuning rows. Each stands for a row."""
    score = candidates[np.isfinite(candidates)]
    unknown = np.full(len(score), -1)
    columns = {
        "score": score,
        "doubt": np.full(len(score), np.nan),
        "code": unknown,
        "truth": unknown,
        "is_labelled": np.zeros(len(score), dtype=bool),
        "subgroup": np.zeros(len(score), dtype=np.intp),
    }
    return {"columns": columns, "names": [None], "ceiling": ceiling}
