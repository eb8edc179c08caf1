"""Following the audits of a model in service, as the data drifts."""

from skreject.monitoring._adaptive import AdaptiveThresholdWrapper
from skreject.monitoring._monitor import RiskMonitor

__all__ = ["AdaptiveThresholdWrapper", "RiskMonitor"]
