"""Let any scikit-learn classifier decline to answer."""

from skreject import datasets, metrics, plot
from skreject._core.decision import Decision, decide, unwrap
from skreject._core.precomputed import PrecomputedClassifier
from skreject.cascade import CascadeClassifier
from skreject.explore import CachedOracle, ExploratoryLearner, PurchaseError
from skreject.hidden import HiddenClassClassifier
from skreject.metrics import RiskMonitor
from skreject.novelty import NoveltyDetector
from skreject.svm import DoubleHingeSVM, KernelRejectionSVM, KernelRejectionSVMCV
from skreject.wrappers import (
    AdaptiveThresholdWrapper,
    CoverageThresholdWrapper,
    LabelPlan,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    plan_labels,
)

__version__ = "0.3.0"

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
