"""From the pickles of version 0.1 to those of 0.2."""

import numpy as np

from skreject._base.decision import Decision
from skreject._migrations._steps import State, Steps, adds, if_fitted
from skreject.explore import ExploratoryLearner
from skreject.explore._default import BlockScaler
from skreject.explore._layout import Layout
from skreject.guarantee import RiskThresholdWrapper
from skreject.metrics._scorer import _RejectionScorer
from skreject.wrappers import CoverageThresholdWrapper, RejectOptionClassifier
from skreject.wrappers.base import Wrapper


def _give_reasons(state: State) -> None:
    state.setdefault("reason", np.where(state["accepted"], "", "uncertain"))


def _name_the_calibration(state: State) -> None:
    state.setdefault("calibration_", state["calibration"])


def _gather_the_ties(state: State) -> None:
    if "_tolerance" in state:
        state["_gate_fields"] = {"tolerance": state.pop("_tolerance")}
        state["_tosses_fresh_coins"] = state["_hash_precision"] is None


def _take_all_results_for_numbers(state: State) -> None:
    labels = state["_layout"].labels
    kinds = [["number"] * len(labels[candidate]) for candidate in state["_selected"]]
    state["_kinds"] = state.get("_kinds") or kinds


STEPS: Steps = [
    (Decision, _give_reasons),
    (_RejectionScorer, adds(_requests={})),
    (Wrapper, adds(veto=None)),
    (Wrapper, if_fitted(adds(veto_=None, _shares=None))),
    (RejectOptionClassifier, if_fitted(_name_the_calibration)),
    (CoverageThresholdWrapper, adds(by=None)),
    (CoverageThresholdWrapper, if_fitted(adds(_by=None, subgroups_=None))),
    (CoverageThresholdWrapper, _gather_the_ties),
    (RiskThresholdWrapper, adds(max_miss=None, by=None)),
    (RiskThresholdWrapper, if_fitted(adds(_by=None, subgroups_=None))),
    (RiskThresholdWrapper, if_fitted(adds(certificate_=None, _skips_unlabelled=False))),
    (ExploratoryLearner, adds(fees=None, error_cost=None, cost_matrix=None)),
    (ExploratoryLearner, adds(on_missing="raise")),
    (ExploratoryLearner, if_fitted(adds(cost_matrix_=None, _stop_fields=None))),
    (ExploratoryLearner, if_fitted(_take_all_results_for_numbers)),
    # It learned from an oracle's columns by position.
    (Layout, adds(aligns_by_name=False, fees=())),
    (BlockScaler, if_fitted(adds(_means=None))),
]
