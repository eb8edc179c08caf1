"""A vetoed row says what vetoed it."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skreject import (
    CoverageThresholdWrapper,
    NoveltyDetector,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import name, overlapping, wrappers
from tests.serve.helpers import in_process, records

ARRAY, y = overlapping(1000)
X = pd.DataFrame(ARRAY, columns=["age", "income", "débt", "<b>"])
ORDINARY = X.iloc[[np.abs(ARRAY).sum(axis=1).argmin()]]
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
IMPUTING = make_pipeline(SimpleImputer(), TREE)


def rows_with(*changes):
    return pd.concat([ORDINARY.assign(**change) for change in changes])


def details(model, rows):
    decision = decide(model, rows)
    assert_array_equal(decision.detail != "", decision.reason == "veto")
    return decision.detail.tolist()


def is_above(limit, X):
    return np.asarray(X)[:, 0] > limit


def is_rich(X):
    return np.asarray(X)[:, 1] > 20


@pytest.mark.parametrize("model", wrappers(TREE), ids=name)
@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas])
def test_a_new_gap_is_named_and_a_usual_one_is_not(model, hold):
    gappy = X.assign(age=X.age.mask(X.index % 9 == 0))
    rows = rows_with({"age": np.nan}, {"age": np.nan, "débt": np.nan}, {})
    assert details(model.fit(hold(gappy), y), hold(rows)) == ["", "débt: missing", ""]


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, np.ndarray.tolist])
def test_columns_without_names_are_counted_and_many_are_cut_short(hold):
    rows = ARRAY[:3].copy()
    rows[0, 2] = rows[2] = np.nan
    model = RejectOptionClassifier(IMPUTING).fit(hold(ARRAY), y)
    assert details(model, hold(rows)) == [
        "column 2: missing",
        "",
        "column 0: missing; column 1: missing; column 2: missing; and 1 more",
    ]


@pytest.mark.parametrize(
    ("veto", "expected"),
    [
        (NoveltyDetector(), "age: unusually high; income: unusually high"),
        (FrozenEstimator(NoveltyDetector().fit(X)), "age: unusually high; income: unu"),
        (make_pipeline(StandardScaler(), NoveltyDetector()), "age: unusually high"),
        (
            make_pipeline(
                make_column_transformer(("passthrough", ["income"])), NoveltyDetector()
            ),
            "passthrough__income: unusually high",
        ),
        (make_pipeline(FunctionTransformer(np.array), NoveltyDetector()), "column 0"),
        (IsolationForest(contamination=0.1, random_state=0), "flagged by IsolationF"),
        (is_rich, "flagged by is_rich"),
        (partial(is_above, 20), "flagged by is_above"),
        (lambda X: X.age > 20, "flagged by the veto function"),
    ],
    ids=range(9),
)
def test_a_detector_or_a_function(veto, expected):
    model = RejectOptionClassifier(TREE, veto=veto).fit(X, y)
    first, second = details(model, rows_with({}, {"age": 60, "income": 50}))
    assert first == ""
    assert second.startswith(expected)


def test_steps_before_the_rejector_lend_their_names_also_to_the_server():
    rejector = RejectOptionClassifier(TREE, veto=NoveltyDetector())
    model = make_pipeline(StandardScaler(), rejector).fit(X, y)
    rows = rows_with({"<b>": -50}, {}, {"income": np.nan})
    expected = ["<b>: unusually low", "", "income: missing"]
    assert details(model, rows) == expected
    status, reply = in_process(model)(records(rows))
    assert (status, [each["detail"] for each in reply]) == (200, expected)


def test_of_several_vetoes_the_first_that_met_the_row_speaks():
    inner = RejectOptionClassifier(TREE, veto=partial(is_above, 20))
    middle = CoverageThresholdWrapper(make_pipeline(StandardScaler(), inner))
    model = RiskThresholdWrapper(middle, max_risk=0.4, veto=is_rich).fit(X, y)
    rows = rows_with({"age": 99}, {"age": 99, "income": 99}, {"débt": np.nan}, {})
    assert details(model, rows) == [
        "flagged by is_above",
        "flagged by is_rich",
        "débt: missing",
        "",
    ]


def test_only_vetoed_rows_are_explained_and_a_function_runs_once(monkeypatch):
    calls, explained = [], []
    model = RejectOptionClassifier(TREE, veto=lambda X: calls.append(1) or is_rich(X))
    rows = rows_with({}, {"income": 99}, {})
    model.fit(X, y)
    calls.clear()
    decide(model, rows)
    assert len(calls) == 1

    def spy(self, X, names):
        explained.append(len(X))
        return np.array(["odd"] * len(X), dtype=object)

    monkeypatch.setattr(NoveltyDetector, "_explain_flagged", spy)
    model.set_params(veto=NoveltyDetector()).fit(X, y)
    model.predict(rows)
    model.score(rows, y[:3])
    assert details(model, rows) == ["", "odd", ""]
    assert explained == [1]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("site", "site: new subgroup 7"),
        (["site", "shift"], "site, shift: new subgroup (7, 0)"),
        (lambda X: X.site > 5, "new subgroup True"),
    ],
)
def test_a_subgroup_without_a_certificate(by, expected):
    rows = X.assign(site=X.index % 2, shift=0)
    new = rows[:2].assign(site=[1, 7])
    model = RiskThresholdWrapper(TREE, max_risk=0.4, by=by).fit(rows, y)
    with pytest.warns(UserWarning, match="Nothing was certified for the subgroups"):
        assert details(model, new) == ["", expected]
    model = CoverageThresholdWrapper(GaussianNB(), by=by).fit(rows, y)
    with pytest.warns(UserWarning, match="get that of all rows"):
        assert details(model, new) == ["", ""]


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (PrecomputedClassifier("logits", columns="logit"), "logit"),
        (PrecomputedClassifier("label", columns=["answer", "sure"]), "sure"),
    ],
)
def test_a_change_of_scale(outputs, expected):
    logit = GaussianNB().fit(X, y).predict_log_proba(X) @ [-1, 1]
    rows = X.assign(logit=logit, answer=1 * (logit > 0), sure=np.abs(logit))
    model = RiskThresholdWrapper(outputs, max_risk=0.3).fit(rows, y)
    new = rows[:2].assign(logit=[1, 900], sure=[1, 900])
    with pytest.warns(UserWarning, match="far larger"):
        found = details(model, new)
    assert found == ["", f"{expected}: on a larger scale than was certified"]


def test_a_confidence_that_has_lost_its_last_digits():
    rng = np.random.default_rng(0)
    digits = rng.uniform(6, 12, 3000)
    model = RiskThresholdWrapper(PrecomputedClassifier("score"))
    model.fit(1 - 10**-digits, (digits > 10) | (rng.random(3000) < 0.5))
    with pytest.warns(UserWarning, match="single precision"):
        found = details(model, np.float32([1, 0.5]))
    assert found == ["the confidence rounds to 1 in single precision", ""]
