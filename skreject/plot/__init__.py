"""Displays, in scikit-learn's convention. Drawing needs the extra ``plot``."""

from skreject.plot._cost_curve import CostCurveDisplay
from skreject.plot._error_budget import ErrorBudgetDisplay
from skreject.plot._exploration import ExplorationDisplay
from skreject.plot._region import RejectionRegionDisplay
from skreject.plot._risk_coverage import RiskCoverageDisplay
from skreject.plot._spend_risk import SpendRiskDisplay

__all__ = [
    "CostCurveDisplay",
    "ErrorBudgetDisplay",
    "ExplorationDisplay",
    "RejectionRegionDisplay",
    "RiskCoverageDisplay",
    "SpendRiskDisplay",
]
