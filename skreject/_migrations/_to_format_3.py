"""From the pickles of version 0.2 to those of 0.3."""

import numpy as np

from skreject._migrations._steps import State, Steps, adds, if_fitted
from skreject.cascade import CascadeClassifier
from skreject.guarantee import RiskThresholdWrapper
from skreject.hidden import HiddenClassClassifier
from skreject.novelty import NoveltyDetector
from skreject.wrappers import (
    CoverageThresholdWrapper,
    LearnedConfidence,
    RejectOptionClassifier,
)
from skreject.wrappers.base import Wrapper

_NO_RECORD = {"date": "an unknown date", "versions": "skreject 0.2", "digest": "none"}


def _complete_the_certificate(state: State) -> None:
    certificate = state["certificate_"]
    if certificate is None:
        return
    for column, text in _NO_RECORD.items():
        # Version 0.3 filled these with None as it opened the model.
        given = certificate.get(column) or [None] * len(certificate["bound"])
        certificate[column] = [entry or text for entry in given]


def _take_candidates_for_tuning_rows(state: State) -> None:
    """Only quantiles of the tuning rows were kept. Each stands for a row."""
    if "_tuning" in state:
        return
    candidates = state.pop("_candidates")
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
    # The candidates of version 0.1 are not stretched.
    ceiling = state.pop("_ceiling", np.inf)
    state["_tuning"] = {"columns": columns, "names": [None], "ceiling": ceiling}


def _blend_nothing(state: State) -> None:
    state.setdefault("_blends", [None] * len(state["estimators_"]))


STEPS: Steps = [
    # Without safe leads, the classifier's `predict` is asked for every label.
    (Wrapper, if_fitted(adds(_safe_leads=None))),
    (RejectOptionClassifier, if_fitted(adds(_seed=0))),
    (LearnedConfidence, if_fitted(adds(_safe_leads=None))),
    (CoverageThresholdWrapper, adds(shuffle=True)),
    (RiskThresholdWrapper, adds(max_wrong=None, same_threshold=False, shuffle=True)),
    (RiskThresholdWrapper, if_fitted(adds(_output_limits=(), _needs_double=False))),
    (RiskThresholdWrapper, if_fitted(_complete_the_certificate)),
    (RiskThresholdWrapper, if_fitted(_take_candidates_for_tuning_rows)),
    (CascadeClassifier, adds(budget=None, blend=False, on_missing="raise")),
    (CascadeClassifier, if_fitted(adds(_commonest=0))),
    (CascadeClassifier, if_fitted(_blend_nothing)),
    (NoveltyDetector, adds(metric="standardised")),
    (NoveltyDetector, if_fitted(adds(_directions=None))),
    (HiddenClassClassifier, adds(scaling=None)),
    (HiddenClassClassifier, if_fitted(adds(_scale=None, _rejected_share=0.0))),
]
