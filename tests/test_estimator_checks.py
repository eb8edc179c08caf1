"""scikit-learn's own checks, with and without a marker."""

import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
    parametrize_with_checks,
)

from skreject import (
    AdaptiveThresholdWrapper,
    CascadeClassifier,
    CoverageThresholdWrapper,
    DoubleHingeSVM,
    ExploratoryLearner,
    HiddenClassClassifier,
    KernelRejectionSVM,
    KernelRejectionSVMCV,
    NoveltyDetector,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
)
from tests.helpers import name

# The checks fit on a handful of random rows, which the estimators rightly warn about.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CHOW = RejectOptionClassifier(LogisticRegression(), calibration=None)
ESTIMATORS = [
    CHOW,
    RejectOptionClassifier(LogisticRegression()),
    CoverageThresholdWrapper(LogisticRegression()),
    RiskThresholdWrapper(LogisticRegression()),
    AdaptiveThresholdWrapper(LogisticRegression()),
    KernelRejectionSVM(),
    KernelRejectionSVMCV(Cs=[3, 30], gammas=["scale"]),
    DoubleHingeSVM(),
    ExploratoryLearner(candidates=[-1]),
    ExploratoryLearner(CHOW, candidates=[-1], error_cost=100, budget_ratio=1),
    HiddenClassClassifier(),
    HiddenClassClassifier(scaling=None),
    CascadeClassifier([("a", LogisticRegression(C=0.1)), ("b", LogisticRegression())]),
    CascadeClassifier(
        [("a", LogisticRegression(C=0.1)), ("b", LogisticRegression())],
        prices={"b": 1},
        budget=0.5,
        blend=False,
        on_missing="skip",
    ),
]

OTHERS = [
    NoveltyDetector(),
    NoveltyDetector(metric="cosine"),
    PrecomputedClassifier("logits", classes=[0, 1], columns=0),
]

# The marker is written by one method, whatever the settings.
ONE_OF_EACH = list({type(e): e for e in reversed(ESTIMATORS)}.values())


def expected_failures(estimator):
    failures = {}
    if isinstance(
        estimator, KernelRejectionSVM | KernelRejectionSVMCV | DoubleHingeSVM
    ):
        reason = "As for SVC: the two fits agree within tol, not to 1e-7."
        failures["check_sample_weight_equivalence_on_dense_data"] = reason
        failures["check_sample_weight_equivalence_on_sparse_data"] = reason
    if isinstance(estimator, ExploratoryLearner) and estimator.reject_label is not None:
        reason = "A repeated row is dealt to other folds, which moves the first gate."
        failures["check_sample_weight_equivalence_on_dense_data"] = reason
        failures["check_sample_weight_equivalence_on_sparse_data"] = reason
    if isinstance(estimator, HiddenClassClassifier):
        reason = "A repeated row would vouch for its own label."
        failures["check_sample_weight_equivalence_on_dense_data"] = reason
        failures["check_sample_weight_equivalence_on_sparse_data"] = reason
    if isinstance(estimator, PrecomputedClassifier):
        reason = "Its X must be the outputs of a model, for the classes that it lists."
        for check in "classes", "train":
            failures[f"check_classifiers_{check}"] = reason
        for check in "_sparse_array", "_sparse_matrix", "s_pickle":
            failures[f"check_estimator{check}"] = reason
        for check in "fit1d", "fit2d_predict1d":
            failures[f"check_{check}"] = "A vector is one column of outputs."
    if getattr(estimator, "metric", None) == "cosine":
        reason = "In a plane, most rows are as close as copies, and those are not cut."
        for check in "fit_predict", "train":
            failures[f"check_outliers_{check}"] = reason
        failures["check_dtype_object"] = "A cell that is no number is a ValueError."
    if getattr(estimator, "reject_label", None) is not None:
        reason = "It needs predict to return only classes."
        # These two answer all of that check's rows.
        if not isinstance(estimator, HiddenClassClassifier | ExploratoryLearner):
            failures["check_classifiers_train"] = reason
        if isinstance(estimator, CoverageThresholdWrapper | RiskThresholdWrapper):
            failures["check_classifiers_classes"] = reason
    return failures


CHECKED = [clone(e).set_params(reject_label=None) for e in ESTIMATORS]
CHECKED += [*ONE_OF_EACH, *OTHERS]


@parametrize_with_checks(
    CHECKED,
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", CHECKED, ids=name)
def test_every_excuse_is_for_a_check_that_runs(estimator):
    checks = [check for _, check in estimator_checks_generator(estimator)]
    names = {getattr(check, "func", check).__name__ for check in checks}
    assert expected_failures(estimator).keys() <= names


@pytest.mark.parametrize("estimator", ESTIMATORS + OTHERS, ids=name)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(name(estimator), clone(estimator))
