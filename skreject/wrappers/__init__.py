"""Rejectors that wrap any classifier."""

from skreject.wrappers._adaptive import AdaptiveThresholdWrapper
from skreject.wrappers._chow import RejectOptionClassifier
from skreject.wrappers._coverage import CoverageThresholdWrapper
from skreject.wrappers._learned import LearnedConfidence
from skreject.wrappers._plan import LabelPlan
from skreject.wrappers._planning import plan_labels
from skreject.wrappers._risk import RiskThresholdWrapper

__all__ = [
    "AdaptiveThresholdWrapper",
    "CoverageThresholdWrapper",
    "LabelPlan",
    "LearnedConfidence",
    "RejectOptionClassifier",
    "RiskThresholdWrapper",
    "plan_labels",
]
