import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import (
    CascadeClassifier,
    CoverageThresholdWrapper,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.cascade.helpers import cascade, fill_as_asked, logits
from tests.helpers import Echo, assert_same_decision, name

X, y = logits(2000)
X_NEW, y_NEW = logits(3000, seed=1)
FAILS = np.arange(len(X_NEW)) % 20 == 0


@pytest.fixture(scope="module")
def skipping():
    return cascade(on_missing="skip").fit(X, y)


def test_by_default_a_missing_output_that_is_needed_raises():
    model = cascade().fit(X, y)
    rows = pd.DataFrame({"cheap": [9.0, -9.0, 0.1], "api": np.nan})
    assert model.predict(rows[:2]).tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"rows? \[?2"):
        model.predict(rows)


@pytest.mark.parametrize("failure", [np.nan, None, pd.NA, "timeout"])
def test_a_failed_call_leaves_its_row_to_the_stage_before(skipping, failure):
    broken = X_NEW.assign(api=X_NEW.api.astype(object).mask(FAILS, failure))
    found = skipping.predict_proba(broken)
    assert_allclose(found[~FAILS], skipping.predict_proba(X_NEW)[~FAILS])
    alone = skipping.estimators_[0].predict_proba(X_NEW[FAILS])
    assert_allclose(found[FAILS], alone)
    assert set(skipping.trace(broken).stage[FAILS]) == {0}


def test_polars_nulls_are_missing_too(skipping):
    broken = X_NEW.assign(api=X_NEW.api.mask(FAILS))
    found = decide(skipping, pl.from_pandas(broken))
    assert_same_decision(found, decide(skipping, broken))


def test_what_is_asked_for_paid_for_and_answered(skipping):
    rows = pd.DataFrame(
        [
            (9, np.nan),  # Sure without the API.
            (0.1, np.nan),  # Not asked yet.
            (0.1, "failed"),  # Asked in vain.
            (0.1, -6),
            ("failed", 6),  # The cheap model failed.
            ("failed", "failed"),
            (np.nan, np.nan),
        ],
        columns=X.columns,
    )
    needed = skipping.required_stage(rows).tolist()
    assert needed == [None, "api", None, None, None, None, "cheap"]
    trace = skipping.trace(rows)
    assert trace.stage.tolist() == [0, 0, 0, 1, 1, -1, -1]
    assert trace.spend.tolist() == [0, 0, 1, 1, 1, 1, 0]
    assert skipping.predict(rows).tolist() == [1, -1, -1, 0, 1, -1, -1]
    reasons = ["", "uncertain", "uncertain", "", "", "veto", "veto"]
    assert decide(skipping, rows).reason.tolist() == reasons
    assert skipping.predict_proba(rows[-1:]).tolist() == [[0.5, 0.5]]


def test_a_language_model_may_answer_with_something_that_is_no_class():
    names = np.array(["fine", "toxic"])
    frame = X.assign(said=names[(X.api > 0).astype(int)], sure=expit(X.api.abs()))
    frame.loc[::20, "said"] = "I cannot help with that."
    llm = PrecomputedClassifier("label", classes=names, columns=["said", "sure"])
    cheap = PrecomputedClassifier("logits", classes=names, columns="cheap")
    model = cascade(on_missing="skip")
    model.set_params(stages=[("cheap", cheap), ("api", llm)]).fit(frame, names[y])
    trace = model.trace(frame)
    assert set(trace.stage[::20]) == {0}
    assert (trace.stage == 1).mean() == pytest.approx(0.95 * 0.35, abs=0.02)
    assert set(model.required_stage(frame)) == {None}


def test_a_frozen_service_says_with_nan_that_it_failed():
    class Second(Echo):
        def predict_proba(self, X):
            return super().predict_proba(X[:, 1:])

    stages = [
        (title, FrozenEstimator(model.fit(None, y)))
        for title, model in (("cheap", Echo()), ("api", Second()))
    ]
    rows = expit(X.to_numpy())
    rows[::20, 1] = np.nan
    model = cascade(on_missing="skip").set_params(stages=stages).fit(rows, y)
    assert model.predict(np.array([[0.5, np.nan], [0.5, 0.999]])).tolist() == [-1, 1]
    with pytest.raises(ValueError, match="NaN"):
        clone(model).set_params(on_missing="raise").fit(rows, y)


def test_outputs_that_are_mostly_unusable_are_refused_unless_declared_failed():
    text = X.api.astype(object).mask(X.index % 3 > 0, "yes")
    with pytest.raises(ValueError, match="only 667 can be used"):
        cascade(on_missing="skip").fit(X.assign(api=text), y)
    declared = X.assign(api=text.replace("yes", "failed"))
    assert cascade(on_missing="skip").fit(declared, y).selected_ == ["cheap", "api"]
    with pytest.raises(ValueError, match=r"NaN|missing|usable"):
        cascade(on_missing="skip").fit(X.assign(api=np.nan), y)


@pytest.mark.parametrize("on_missing", ["raise", "skip"])
def test_the_outputs_that_are_asked_for_are_all_that_is_needed(on_missing):
    X, y = logits(4000, spreads=(1.5, 2.5, 4))
    model = cascade(X.columns, prices={"api": 1, "dear": 5}, budget=2)
    model.set_params(on_missing=on_missing).fit(X, y)
    known = fill_as_asked(model, X)
    assert_same_decision(decide(model, known), decide(model, X))
    assert_array_equal(known.notna() @ [0, 1, 5], model.trace(X).spend)


@pytest.mark.parametrize("on_missing", ["raise", "skip"])
def test_certifying_needs_only_the_outputs_that_are_asked_for(on_missing):
    model = FrozenEstimator(cascade(on_missing=on_missing).fit(X, y))
    known = fill_as_asked(model, X_NEW)
    assert known.api.notna().mean() < 0.4
    whole, partial = (
        RiskThresholdWrapper(model, max_risk=0.03, random_state=0).fit(rows, y_NEW)
        for rows in (X_NEW, known)
    )
    assert partial.threshold_ == whole.threshold_ < 1
    assert partial.certify(known, y_NEW).coverage_ > 0.5


def is_tiny(X):
    return X.cheap.abs() < 0.2


@pytest.mark.parametrize(
    "kind",
    [RejectOptionClassifier, CoverageThresholdWrapper, RiskThresholdWrapper],
)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_wrapper_asks_for_nothing_on_vetoed_rows(skipping, kind, in_pipeline):
    inner = make_pipeline(FunctionTransformer(), skipping) if in_pipeline else skipping
    model = kind(FrozenEstimator(inner), veto=is_tiny).fit(X_NEW, y_NEW)
    vetoed = is_tiny(X).to_numpy()
    known = fill_as_asked(model, X)
    assert_array_equal(known.api.notna(), (skipping.trace(X).stage == 1) & ~vetoed)
    assert_same_decision(decide(model, known), decide(model, X))
    assert_array_equal(model.trace(X).spend, known.api.notna())
    assert set(model.trace(X[vetoed]).stage) == {-1}
    assert set(model.required_stage(X[vetoed])) == {None}


@pytest.mark.parametrize(
    "model",
    [
        RejectOptionClassifier(None, cost=0.6),
        CoverageThresholdWrapper(None, coverage=1.0),
        RiskThresholdWrapper(None, max_risk=0.45),
    ],
    ids=name,
)
def test_no_wrapper_answers_a_row_without_any_output(skipping, model):
    model.set_params(estimator=FrozenEstimator(skipping)).fit(X_NEW, y_NEW)
    rows = pd.DataFrame({"cheap": ["failed", 3.0], "api": np.nan})
    assert decide(model, rows).reason.tolist() == ["veto", ""]


def test_only_a_wrapper_round_a_cascade_has_its_methods():
    plain = RiskThresholdWrapper(LogisticRegression())
    assert not hasattr(plain, "trace")
    assert not hasattr(plain, "required_stage")
    assert not hasattr(RiskThresholdWrapper(cascade()), "required_features")


def test_the_guarantee_holds_with_outputs_missing_where_the_api_is_unsure(skipping):
    def draw(n_rows, seed):
        X, y = logits(n_rows, seed)
        fails = X.api.abs() < 0.4
        assert fails.mean() == pytest.approx(0.055, abs=0.025)
        return X.assign(api=X.api.astype(object).mask(fails, "failed")), y

    population, truth = draw(200_000, seed=2)
    decision = decide(skipping, population)
    wrong = decision.label != truth
    risks = []
    for seed in range(60):
        model = RiskThresholdWrapper(FrozenEstimator(skipping), max_risk=0.03)
        model.set_params(random_state=seed).fit(*draw(1000, seed + 3))
        accepted = decision.confidence >= model.threshold_
        risks.append(wrong[accepted].sum() / max(accepted.sum(), 1))
    assert np.mean(np.greater(risks, 0.03)) <= 0.15
    assert np.median(risks) > 0.015


def test_a_stored_cascade_keeps_its_blend(skipping):
    dump = skops.io.dumps(skipping)
    trusted = skops.io.get_untrusted_types(data=dump)
    rows = X_NEW.assign(api=X_NEW.api.mask(FAILS))
    for copy in pickle.loads(pickle.dumps(skipping)), skops.io.loads(dump, trusted):
        assert isinstance(copy, CascadeClassifier)
        assert_same_decision(decide(copy, rows), decide(skipping, rows))


@pytest.mark.parametrize("steps", [[], [FunctionTransformer()]])
def test_a_coverage_gives_the_same_answers_without_outputs_that_no_row_needs(steps):
    rows, labels = logits(6000)
    rows = rows.round().assign(case=np.arange(6000))  # Stated in few levels, so tied.
    inner = cascade().fit(rows[:2000], labels[:2000])
    for coverage in 0.3, 0.5, 0.9:
        model = CoverageThresholdWrapper(
            FrozenEstimator(make_pipeline(*steps, inner)), coverage=coverage
        ).fit(rows[2000:4000])
        full = rows[4000:]
        is_needed = inner.required_stage(full.assign(api=np.nan)) == "api"
        lean = full.assign(api=full.api.where(is_needed))
        assert (decide(model, full).accept_proba % 1).any()
        assert_same_decision(decide(model, lean), decide(model, full))
        assert decide(model, lean).accepted.mean() == pytest.approx(coverage, abs=0.04)
