"""Answers that have no classes: one score, and whether the answer was right."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from skreject import (
    CascadeClassifier,
    CoverageThresholdWrapper,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)

SCORE = PrecomputedClassifier("score")
RNG = np.random.default_rng(0)
# The worst of these answers are as surely wrong as the best are right.
CHANCE = RNG.beta(0.4, 0.4, 20_000).clip(1e-6, 1 - 1e-6)
RIGHT = RNG.random(len(CHANCE)) < CHANCE
OLD, NEW = slice(4000), slice(4000, None)
SCALES = {
    "probability": CHANCE,
    "log": np.log(CHANCE),
    "log-odds": logit(CHANCE),
    "far from 0": 1e4 + CHANCE,
    "tiny": 1e-7 * CHANCE,
    "five stars": np.ceil(5 * CHANCE),
}


@pytest.mark.parametrize("scale", SCALES)
def test_an_accepted_row_is_an_answer_to_use(scale):
    X = SCALES[scale]
    model = RiskThresholdWrapper(SCORE, max_risk=0.1, random_state=0)
    decision = decide(model.fit(X[OLD], RIGHT[OLD]), X[NEW])
    assert decision.label.all()
    assert decision.accepted.mean() > 0.25
    assert CHANCE[NEW][decision.accepted].mean() >= 0.9


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("calibration", ["auto", "isotonic"])
def test_calibration_gives_the_chance_of_a_right_answer(scale, calibration):
    X = SCALES[scale]
    model = RejectOptionClassifier(SCORE, cost=0.2, calibration=calibration)
    model = pickle.loads(pickle.dumps(model.fit(X[OLD], RIGHT[OLD])))
    decision = decide(model, X[NEW])
    truth = pd.Series(CHANCE).groupby(X).transform("mean")[NEW]
    assert np.abs(decision.confidence - truth).mean() < 0.04
    assert_array_equal(decision.confidence, model.predict_proba(X[NEW])[:, 1])
    assert_array_equal(decision.accepted, decision.confidence >= 0.8 - 1e-12)
    assert decision.label.all()


def test_a_probability_needs_no_labels():
    for model, least in [
        (RejectOptionClassifier(SCORE, cost=0.2), 0.8),
        (CoverageThresholdWrapper(SCORE, coverage=0.5), np.median(CHANCE)),
    ]:
        accepted = decide(model.fit(CHANCE), CHANCE).accepted
        assert (accepted != (least <= CHANCE)).sum() <= 1


@pytest.mark.parametrize("y", [[True] * 80, [1] * 80, pd.Series([1.0] * 80)])
def test_it_fits_when_every_answer_was_right(y):
    X = logit(CHANCE[:80])
    assert RiskThresholdWrapper(SCORE).fit(X, y).coverage_ == 1
    calibrated = RejectOptionClassifier(SCORE, calibration="auto").fit(X, y)
    assert calibrated.score_samples(X).min() > 0.9


@pytest.mark.parametrize("calibrates", [False, True])
def test_at_the_end_of_a_pipeline(calibrates):
    X = pd.DataFrame({"text": "an answer", "score": logit(CHANCE)})
    scorer = make_pipeline(make_column_transformer(("passthrough", ["score"])), SCORE)
    if calibrates:
        scorer = RejectOptionClassifier(scorer, calibration="auto")
    model = RiskThresholdWrapper(scorer, max_risk=0.1, random_state=0)
    decision = decide(model.fit(X[OLD], RIGHT[OLD]), X[NEW])
    assert decision.label.all()
    assert CHANCE[NEW][decision.accepted].mean() >= 0.9


def test_labels_that_say_whether_it_was_wrong_are_noticed():
    with pytest.raises(ValueError, match="backwards"):
        PrecomputedClassifier("score").fit(CHANCE, ~RIGHT)


def test_what_is_refused():
    words = np.where(RIGHT, "yes", "no")
    fitted = RiskThresholdWrapper(SCORE, max_risk=0.2).fit(CHANCE[OLD], RIGHT[OLD])
    for fit, X, y, message in [
        (fitted.fit, CHANCE, words, "whether each answer was right"),
        (fitted.certify, CHANCE, words, "whether each answer was right"),
        (fitted.fit, np.column_stack([CHANCE] * 2), RIGHT, "needs one column"),
        (fitted.fit, np.where(RIGHT, np.nan, 1), RIGHT, "missing or infinite"),
        (
            PrecomputedClassifier("score", classes=["no", "yes"]).fit,
            CHANCE,
            words,
            "classes must be None",
        ),
        (
            RejectOptionClassifier(SCORE, cost_matrix=[[0, 1], [1, 0]]).fit,
            CHANCE,
            RIGHT,
            "cost_matrix must be None",
        ),
        (
            CascadeClassifier([("a", SCORE), ("b", SCORE)]).fit,
            CHANCE[:, None],
            RIGHT,
            "a wrapper of its own",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(X, y)
    with pytest.raises(ValueError, match="to be a probability"):
        RejectOptionClassifier(SCORE).fit(logit(CHANCE)).predict(logit(CHANCE))
