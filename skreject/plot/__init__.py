"""Displays, in scikit-learn's convention. Drawing needs the extra ``plot``."""

from skreject.plot._exploration import ExplorationDisplay
from skreject.plot._region import RejectionRegionDisplay
from skreject.plot._risk_coverage import RiskCoverageDisplay

__all__ = ["ExplorationDisplay", "RejectionRegionDisplay", "RiskCoverageDisplay"]
