"""From the pickles of version 0.3 to those of 0.4."""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV

from skreject._base.decision import Decision
from skreject._base.details import no_details
from skreject._base.gate import Gate
from skreject._base.rejector import Rejector
from skreject._migrations._steps import State, Steps, adds, if_fitted
from skreject._migrations.retired import Calibrated
from skreject._utils.cell_types import describe_dtype, describe_objects
from skreject._utils.warn import warn
from skreject.calibration.classifier import CalibratedClassifier
from skreject.cascade import CascadeClassifier
from skreject.cascade._links import Link
from skreject.explore import ExploratoryLearner
from skreject.explore._layout import Layout
from skreject.guarantee import LabelPlan, RiskThresholdWrapper
from skreject.guarantee._certificate import false_claims, withdrawn
from skreject.guarantee._scope import Scope
from skreject.hidden import HiddenClassClassifier
from skreject.metrics._scorer import _RejectionScorer
from skreject.monitoring import AdaptiveThresholdWrapper
from skreject.novelty import NoveltyDetector
from skreject.outputs import PrecomputedClassifier
from skreject.svm import KernelRejectionSVMCV
from skreject.svm._base import KernelMachine
from skreject.wrappers import CoverageThresholdWrapper, LearnedConfidence
from skreject.wrappers._chow import RejectOptionClassifier
from skreject.wrappers._labels import Trust
from skreject.wrappers.base import Wrapper
from skreject.wrappers.rater import Rater

# The form of X.


def _write_the_schema(state: State) -> None:
    form = state.pop("_input_form", {})
    types = state.pop("feature_types_in_", None)
    width = state.get("n_features_in_")
    columns = None
    if "feature_names_in_" in state and "row_shape" not in form:
        names = state["feature_names_in_"].tolist()
        columns = _describe_columns(names, types, form.get("details", {}))
    # Before version 0.3, at most the width of a table of numbers was kept.
    is_table = width is not None and columns is None
    row_shape = form.get("row_shape", () if width is None else (width,))
    cell_type = form.get("cell_type", "number" if is_table else "other")
    if cell_type == "other" and columns is None:
        cell_type = "mixed" if row_shape else "json"
    state["_schema"] = {
        "container": form.get("container"),
        "columns": columns,
        "row_shape": row_shape,
        "cell": {"type": cell_type},
        "headers": [],
        "has_number_categories": any(
            "categories_dtype" in each for each in form.get("details", {}).values()
        ),
    }


def _describe_columns(
    names: list[str], types: list[Any] | None, details: dict[str, Any]
) -> dict[str, Any]:
    columns = {}
    for name, kind in zip(names, types or [None] * len(names), strict=True):
        column = {"type": kind} | details.get(name, {})
        if column.pop("gaps_are_none", False):
            column["gaps"] = ["None"]
        if isinstance(kind, list):
            item = _describe_categories(kind, column.pop("categories_dtype", None))
            column |= {"type": "category", "categories": kind, "item": item}
        columns[name] = column
    return columns


def _describe_categories(categories: list[Any], dtype: str | None) -> dict[str, Any]:
    if dtype is not None:
        in_numpy = dtype.lower().removesuffix("[pyarrow]")
        widths = {"float": "float32", "halffloat": "float16"}
        return describe_dtype(np.dtype(widths.get(in_numpy, in_numpy)))
    return {"type": describe_objects(categories or [""])["type"]}


# Calibration.


def _part_the_pairs(state: State) -> None:
    pairs = state["calibrated_classifiers_"]
    state.clear()
    state["estimators_"] = [pair.estimator for pair in pairs]
    state["maps_"] = [pair.probability_map for pair in pairs]


def _with_our_map(classifier: Any) -> Any:
    """Version 0.2 put our calibrators in scikit-learn's class, and 0.1 its own."""
    if not isinstance(classifier, CalibratedClassifierCV):
        return classifier
    if not isinstance(classifier.calibrated_classifiers_[0], Calibrated):
        return classifier
    state = dict(vars(classifier))
    _part_the_pairs(state)
    return CalibratedClassifier(**state)


# Records that were stored field by field.


def _take_trust(state: State) -> Trust | None:
    leads = state.pop("_safe_leads")
    return None if leads is None else Trust(leads)


def _gather_the_trust(state: State) -> None:
    state["_trust"] = _take_trust(state)


def _gather_the_rater(state: State) -> None:
    state["_rater"] = Rater(
        classifier=_with_our_map(state.pop("estimator_")),
        confidence=state.pop("confidence_"),
        veto=state.pop("veto_"),
        kernel_columns=state.pop("_kernel_columns"),
        column_names=state.get("feature_names_in_"),
        shares=state.pop("_shares"),
        trust=_take_trust(state),
    )


def _take_gate(state: State) -> Gate:
    return Gate(state.pop("threshold_"), **state.pop("_gate_fields", {}))


def _gather_the_gate(state: State) -> None:
    state["_gate"] = _take_gate(state)


def _gather_the_gates_of_a_coverage(state: State) -> None:
    gate = _take_gate(state)._replace(tie_proba=state.pop("tie_proba_"))
    state["_gate"] = gate
    state["_pooled_gate"] = Gate(**state.pop("_pooled_fields", gate._asdict()))


def _gather_the_links(state: State) -> None:
    classifiers = map(_with_our_map, state.pop("estimators_"))
    stops = zip(state.pop("thresholds_"), state.pop("_stop_fields"), strict=True)
    gates = [Gate(float(threshold), **fields) for threshold, fields in stops]
    spend = state.pop("_spend").tolist()
    state["_links"] = list(map(Link, classifiers, state.pop("_blends"), gates, spend))


def _gather_the_gates_of_a_learner(state: State) -> None:
    stops = [Gate(**fields) for fields in state.pop("_stop_fields") or ()]
    gate = _take_gate(state)
    state["_stops"] = stops
    state["_first_gate"] = None if stops or gate.threshold is None else gate


# Guarantees.


def _gather_the_scope(state: State) -> None:
    state["_scope"] = Scope(
        output_limits=dict(enumerate(state.pop("_output_limits"))),
        needs_double=state.pop("_needs_double"),
        rejects_waiting=False,
        rejects_failed=False,
    )


def _count_the_subgroups(state: State) -> None:
    """A bound's rows are some of those of its subgroup."""
    sizes = dict.fromkeys(state["subgroups_"] or [None], 0)
    certificate = state["certificate_"] or {"subgroup": [], "rows": []}
    for name, rows in zip(certificate["subgroup"], certificate["rows"], strict=True):
        sizes[name] = max(sizes.get(name, 0), rows)
    state["_subgroup_sizes"] = np.array(list(sizes.values()))


def _number_the_limits(state: State) -> None:
    state["_output_limits"] = dict(enumerate(state["_output_limits"]))


def _note_one_test_of_whole_levels(state: State) -> None:
    certificate = state["certificate_"]
    if certificate is not None:
        n_bounds = len(certificate["bound"])
        certificate.update(tie_proba=[1.0] * n_bounds, max_labels=[None] * n_bounds)
        certificate.update(rule=[None] * n_bounds)  # It takes the certifying rows.


def _note_a_single_round(state: State) -> None:
    state["_settings"]["tie_break"] = "accept"
    state["_rounds"] = None


def _withdraw_a_false_certificate(state: State) -> None:
    certificate = state["certificate_"]
    claims = [] if certificate is None else false_claims(certificate)
    if not claims:
        return
    warn(
        "This stored model did not keep its promise: on the certifying rows, "
        f"{claims[0]}. Version 0.2 could lose a threshold to rounding. The model now "
        "rejects every row, until you certify it again with model.certify(X, y), on "
        "fresh labelled rows."
    )
    gate = state["_gate"]
    state["_gate"] = gate._replace(threshold=np.full_like(gate.threshold, np.inf)[()])
    state["certificate_"] = withdrawn(certificate)
    state["certified_"] = False
    state["coverage_"] = 0.0


def _unset_an_unused_error_cost(state: State) -> None:
    if state["budget"] is not None:
        state["error_cost"] = None


def _note_the_penalty(state: State) -> None:
    state["C_"] = float(state["C"])


def _leave_the_details_empty(state: State) -> None:
    state.update(detail=no_details(len(state["label"])), _home=(None, None))


def _spell_out_the_metric(state: State) -> None:
    if state["_metric"] == "coverage":
        state["_metric"] = "coverage_score"


STEPS: Steps = [
    (Rejector, if_fitted(_write_the_schema)),
    (PrecomputedClassifier, if_fitted(_write_the_schema)),
    (NoveltyDetector, if_fitted(_write_the_schema)),
    (CalibratedClassifier, _part_the_pairs),
    (Wrapper, if_fitted(_gather_the_rater)),
    (LearnedConfidence, if_fitted(_gather_the_trust)),
    (CoverageThresholdWrapper, if_fitted(_gather_the_gates_of_a_coverage)),
    # Their coins for ties read every column.
    (CoverageThresholdWrapper, if_fitted(adds(_optional={}))),
    (CascadeClassifier, if_fitted(adds(_optional={}))),
    (CoverageThresholdWrapper, if_fitted(adds(_hash_keeps_ids=False))),
    (AdaptiveThresholdWrapper, if_fitted(_gather_the_gate)),
    (KernelRejectionSVMCV, if_fitted(_gather_the_gate)),
    (KernelRejectionSVMCV, adds(cache_size=2048)),
    (CascadeClassifier, if_fitted(_gather_the_links)),
    (ExploratoryLearner, if_fitted(_gather_the_gates_of_a_learner)),
    (RiskThresholdWrapper, if_fitted(_gather_the_gate)),
    (RiskThresholdWrapper, if_fitted(_gather_the_scope)),
    (RiskThresholdWrapper, if_fitted(_count_the_subgroups)),
    (RiskThresholdWrapper, adds(tie_break="accept")),
    (RiskThresholdWrapper, if_fitted(_note_one_test_of_whole_levels)),
    (RiskThresholdWrapper, if_fitted(_withdraw_a_false_certificate)),
    # Among results that are text, "failed" was one like any other.
    (Layout, adds(reserves_failed=False)),
    (CascadeClassifier, _unset_an_unused_error_cost),
    (HiddenClassClassifier, if_fitted(adds(_rejects=True))),
    (Rejector, if_fitted(adds(_predicts_truth=False))),
    (AdaptiveThresholdWrapper, if_fitted(adds(_steering=(0.0, 1.0)))),
    (RejectOptionClassifier, if_fitted(adds(_cut_offs=None, _maps_margins=False))),
    (KernelMachine, if_fitted(_note_the_penalty)),
    (LabelPlan, adds(_open_columns=[], _vetoes={})),
    (LabelPlan, _number_the_limits),
    (LabelPlan, _note_a_single_round),
    (Decision, _leave_the_details_empty),
    (_RejectionScorer, _spell_out_the_metric),
]
