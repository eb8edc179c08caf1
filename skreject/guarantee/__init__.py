"""A certified bound on the errors. This folder is all that an auditor must read."""

from skreject.guarantee._plan import LabelPlan
from skreject.guarantee._plan_labels import plan_labels
from skreject.guarantee._wrapper import RiskThresholdWrapper

__all__ = ["LabelPlan", "RiskThresholdWrapper", "plan_labels"]
