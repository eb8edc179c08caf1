"""The one test of a clear gain, and the one logistic fitter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import sem
from sklearn.linear_model import LogisticRegression

from skreject import PrecomputedClassifier, RejectOptionClassifier
from skreject._base.gate import Rating
from skreject._utils.logistic import LEAST_POSITIVE, fit_logistic
from skreject._utils.sample import Sample
from skreject._utils.training import TrainingSet
from skreject.svm._margin_gate import by_margin
from skreject.wrappers._blend import GuardedBlend

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("variance", [None, 2.0])
def test_copies_within_a_group_are_no_evidence(variance):
    gain = RNG.normal(0.1, 1, 100)
    error = sem(gain, ddof=0) if variance is None else np.sqrt(variance / 100)
    copies = Sample.of(np.ones(900), np.arange(100).repeat(9))
    known = None if variance is None else np.full(900, variance)
    assert copies.z_score(gain.repeat(9), known) == pytest.approx(gain.mean() / error)


def test_copies_within_a_group_do_not_sway_a_margins_threshold():
    margins = np.linspace(0, 3, 120)
    wrong = np.random.default_rng(0).random(120) < expit(-1.5 * margins)
    rows = np.arange(120).repeat(60)
    rating = Rating(0 * rows, margins[rows], wrong=wrong[rows], weight=1.0 + 0 * rows)
    slope, intercept = fit_logistic(
        np.column_stack([margins, np.ones(120)]),
        1.0 * ~wrong,
        np.ones(120),
        np.zeros((2, 2)),
    )
    on_the_curve = pytest.approx((np.log(4) - intercept) / slope, abs=0.01)
    assert by_margin(rating, 0.2, groups=rows)[0].threshold == on_the_curve
    assert by_margin(rating, 0.2)[0].threshold != on_the_curve


def test_nor_the_choice_of_a_calibration():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 200)
    y, rows = rng.random(200) < expit(odds), np.arange(200).repeat(30)
    model = RejectOptionClassifier(PrecomputedClassifier("logits"), calibration="auto")
    assert model.fit(odds[rows], y[rows]).calibration_ is not None
    assert model.fit(odds[rows], y[rows], groups=rows).calibration_ is None


def test_the_trees_of_a_learned_confidence_are_judged_by_group(monkeypatch):
    asked = []
    monkeypatch.setattr(Sample, "is_clear_gain", lambda s, *_: asked.append(s.n_groups))
    rows = np.arange(100).repeat(3)
    data = TrainingSet(RNG.random((100, 3))[rows], rows % 2 == 0, groups=rows)
    assert GuardedBlend(0).fit(data).trees_ is None
    assert asked == [100]


def test_the_logistic_fitter_against_scikit_learn():
    X, weights = RNG.normal(size=(200, 3)), RNG.uniform(0.5, 2, 200)
    y = RNG.random(200) < expit(X @ [1, -1, 0.5])
    peer = LogisticRegression(fit_intercept=False, tol=1e-12).fit(X, y, weights)
    assert_allclose(
        fit_logistic(X, weights * y, weights, np.eye(3)), peer.coef_[0], 1e-5
    )
    bounded = fit_logistic(
        X, weights * y, weights, np.eye(3), start=np.ones(3), positive=slice(None)
    )
    assert bounded[1] == pytest.approx(LEAST_POSITIVE)
