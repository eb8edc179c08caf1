"""A guarantee that fails says how many more labels would do, and how to add them."""

import re
import warnings

import numpy as np
import pytest

from skreject import PrecomputedClassifier, RiskThresholdWrapper, plan_labels
from tests.guarantee.helpers import OUTPUTS, PLACE, sample


def advice(model, X, y, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, **arguments)
    return " ".join(str(each.message) for each in caught)


def test_the_round_that_it_names_mostly_certifies():
    outcomes = []
    for seed in range(16):
        X, y = sample(12_000, 0.02 + 0.3 * PLACE**3, seed)
        model = RiskThresholdWrapper(OUTPUTS)
        plan = plan_labels(model, X, 100, max_labels=3000, random_state=seed)
        said = advice(model, X[plan.rows], y[plan.rows], plan=plan)
        if call := re.search(r"plan\.extend\(model, (\d+)\)", said):
            plan = plan.extend(model, int(call[1]))
            advice(model, X[plan.rows], y[plan.rows], plan=plan)
            outcomes.append((model.certified_, len(plan.rows)))
    passed, n_labels = np.transpose(outcomes)
    assert len(passed) >= 10
    assert passed.mean() > 0.6
    assert np.median(n_labels) < 700


@pytest.mark.parametrize(
    "bounds", [{"max_risk": 0.02}, {"max_risk": None, "max_miss": {1: 0.02}}], ids=str
)
def test_so_does_a_new_sample_of_the_size_that_it_names(bounds):
    model = RiskThresholdWrapper(OUTPUTS, **bounds)
    passed, named = [], []
    for seed in range(12):
        said = advice(model, *sample(100, 0.3 * PLACE**6, seed))
        assert "max_labels" in said
        n_labels = int(re.search(r"(\d+) labels in all", said)[1])
        named.append(n_labels)
        advice(model, *sample(n_labels, 0.3 * PLACE**6, 100 + seed))
        passed.append(model.certified_)
    assert np.mean(passed) > 0.6
    assert 200 < np.median(named) < 2000


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("max_labels", [None, 3000])
def test_no_number_helps_a_model_whose_surest_answers_err_too_often(scale, max_labels):
    rng = np.random.default_rng(0)
    X = rng.uniform(0.9, 1, 5000)
    y = rng.random(5000) > 0.2 + 2 * (1 - X)
    model = RiskThresholdWrapper(PrecomputedClassifier("score"))
    plan = plan_labels(model, scale * X, 400, max_labels=max_labels, random_state=0)
    said = advice(model, scale * X[plan.rows], y[plan.rows], plan=plan)
    assert "No number of labels" in said
    assert "extend" not in said


def test_a_plan_says_when_it_has_too_little_room():
    X, y = sample(5000, 0 * PLACE)
    model = RiskThresholdWrapper(OUTPUTS, max_risk=0.01)
    plan = plan_labels(model, X, 50, max_labels=100, random_state=0)
    assert "room for only 50" in advice(model, X[plan.rows], y[plan.rows], plan=plan)
