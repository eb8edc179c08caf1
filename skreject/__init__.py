"""Let any scikit-learn classifier decline to answer."""

from skreject import metrics
from skreject._core.decision import Decision, decide, unwrap
from skreject.svm import DoubleHingeSVM, KernelRejectionSVM
from skreject.wrappers import (
    CoverageThresholdWrapper,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
)

__version__ = "0.1.0"

__all__ = [
    "CoverageThresholdWrapper",
    "Decision",
    "DoubleHingeSVM",
    "KernelRejectionSVM",
    "LearnedConfidence",
    "RejectOptionClassifier",
    "RiskThresholdWrapper",
    "decide",
    "metrics",
    "unwrap",
]
