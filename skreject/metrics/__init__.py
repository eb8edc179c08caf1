"""Metrics and scorers for classifiers that may decline to answer."""

from skreject.metrics._curves import (
    augrc,
    aurc,
    coverage_at_risk,
    excess_aurc,
    risk_at_coverage,
    risk_coverage_curve,
)
from skreject.metrics._point import (
    coverage_score,
    generalized_risk,
    rejection_confusion_matrix,
    rejection_risk,
    selective_risk,
    selective_score,
)
from skreject.metrics._report import rejection_report
from skreject.metrics._scorer import make_rejection_scorer

__all__ = [
    "augrc",
    "aurc",
    "coverage_at_risk",
    "coverage_score",
    "excess_aurc",
    "generalized_risk",
    "make_rejection_scorer",
    "rejection_confusion_matrix",
    "rejection_report",
    "rejection_risk",
    "risk_at_coverage",
    "risk_coverage_curve",
    "selective_risk",
    "selective_score",
]
