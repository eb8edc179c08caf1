"""Rejectors that wrap any classifier."""

from skreject.wrappers._chow import RejectOptionClassifier
from skreject.wrappers._coverage import CoverageThresholdWrapper
from skreject.wrappers._learned import LearnedConfidence

__all__ = ["CoverageThresholdWrapper", "LearnedConfidence", "RejectOptionClassifier"]
