"""The manual's first lesson: four kinds of input, as eight weighted rows."""

import numpy as np
import pytest

from skreject import CoverageThresholdWrapper, RejectOptionClassifier, decide, metrics
from tests.helpers import frozen_echo

MASS, P = np.array([0.1, 0.4, 0.3, 0.2]), np.array([0.05, 0.30, 0.60, 0.95])
X, y = np.tile(P, 2)[:, None], np.repeat([0, 1], 4)
WEIGHTS = {"sample_weight": np.concatenate([MASS * (1 - P), MASS * P])}


def test_answering_everything():
    model = RejectOptionClassifier(frozen_echo(), reject_label=None).fit(X, y)
    assert metrics.selective_risk(y, model.predict(X), **WEIGHTS) == pytest.approx(
        0.255
    )


def test_chows_rule():
    model = RejectOptionClassifier(frozen_echo(), cost=0.2).fit(X, y)
    arguments = y, model.predict(X)
    assert metrics.coverage_score(*arguments, **WEIGHTS) == pytest.approx(0.3)
    assert metrics.generalized_risk(*arguments, **WEIGHTS) == pytest.approx(0.015)
    assert metrics.selective_risk(*arguments, **WEIGHTS) == pytest.approx(0.05)
    assert metrics.rejection_risk(*arguments, cost=0.2, **WEIGHTS) == pytest.approx(
        0.155
    )
    assert model.score(X, y, **WEIGHTS) == pytest.approx(1 - 0.155)


@pytest.mark.parametrize("tie_break", ["random", "hash"])
def test_half_coverage(tie_break):
    model = CoverageThresholdWrapper(frozen_echo(), coverage=0.5, tie_break=tie_break)
    model.fit(X, y, **WEIGHTS)
    assert model.accept_proba(X[:4]) == pytest.approx([1, 0.5, 0, 1])
    scorer = metrics.make_rejection_scorer("selective_risk")
    assert scorer(model, X, y, **WEIGHTS) == pytest.approx(-0.15)


def test_curve():
    decision = decide(RejectOptionClassifier(frozen_echo()).fit(X, y), X)
    arguments = y, decision.label, decision.confidence
    assert metrics.aurc(*arguments, **WEIGHTS) == pytest.approx(0.139735, abs=5e-7)
    assert metrics.augrc(*arguments, **WEIGHTS) == pytest.approx(0.09075)
    assert metrics.risk_at_coverage(
        *arguments, coverage=0.5, **WEIGHTS
    ) == pytest.approx(0.15)
    assert metrics.coverage_at_risk(*arguments, risk=0.15, **WEIGHTS) == pytest.approx(
        0.5
    )
