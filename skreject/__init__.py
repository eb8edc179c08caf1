"""Let any scikit-learn classifier decline to answer."""

from skreject import datasets, metrics, plot
from skreject._base.decision import Decision, decide
from skreject._base.unwrapping import unwrap
from skreject._migrations import names as _names
from skreject.cascade import CascadeClassifier
from skreject.explore import ExploratoryLearner
from skreject.guarantee import LabelPlan, RiskThresholdWrapper, plan_labels
from skreject.hidden import HiddenClassClassifier
from skreject.monitoring import AdaptiveThresholdWrapper, RiskMonitor
from skreject.novelty import NoveltyDetector
from skreject.outputs import PrecomputedClassifier
from skreject.purchases import CachedOracle, PurchaseError
from skreject.svm import DoubleHingeSVM, KernelRejectionSVM, KernelRejectionSVMCV
from skreject.wrappers import (
    CoverageThresholdWrapper,
    LearnedConfidence,
    RejectOptionClassifier,
)

_names.provide_old_names()

__version__ = "0.4.0"

__all__ = [
    "AdaptiveThresholdWrapper",
    "CachedOracle",
    "CascadeClassifier",
    "CoverageThresholdWrapper",
    "Decision",
    "DoubleHingeSVM",
    "ExploratoryLearner",
    "HiddenClassClassifier",
    "KernelRejectionSVM",
    "KernelRejectionSVMCV",
    "LabelPlan",
    "LearnedConfidence",
    "NoveltyDetector",
    "PrecomputedClassifier",
    "PurchaseError",
    "RejectOptionClassifier",
    "RiskMonitor",
    "RiskThresholdWrapper",
    "datasets",
    "decide",
    "metrics",
    "plan_labels",
    "plot",
    "unwrap",
]
