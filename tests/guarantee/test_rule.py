"""Someone who follows a certificate's rule decides as the model does."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide
from tests.helpers import MARKUP, is_noisy, overlapping, read_html

RNG = np.random.default_rng(0)
X = pd.DataFrame({"p": RNG.beta(0.4, 0.6, 3000), "site": RNG.choice(2, 3000)})
Y = np.where(RNG.random(3000) < X.p, "toxic", "fine")
OTHERS = pd.DataFrame({"p": RNG.beta(0.4, 0.6, 3000), "site": RNG.choice(2, 3000)})
OUTPUTS = PrecomputedClassifier(columns="p")


def follow(rule, rows):
    """Read "toxic if p >= 0.66, fine if p <= 0.34, otherwise reject" as a program."""
    *clauses, last = rule.split(", ")
    assert last == "otherwise reject"
    labels, conditions = zip(*(clause.split(" if ") for clause in clauses), strict=True)
    return np.select([rows.eval(each) for each in conditions], labels, "reject")


def rule_of(estimator, X, y, **params):
    (rule,) = set(RiskThresholdWrapper(estimator, **params).fit(X, y).certificate_.rule)
    return rule


@pytest.mark.parametrize(
    "bounds",
    [
        {"max_risk": 0.1},
        {"max_risk": 0.3},
        {"max_risk": {"toxic": 0.1, "fine": 0.05}, "by": "site"},
        {"max_risk": None, "max_miss": {"toxic": 0.05}},
        {"max_risk": None, "max_wrong": 0.03, "by": "site"},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_levels", [9, 10, 10**9])
def test_the_rule_gives_the_models_answers(bounds, n_levels):
    rows = X.assign(p=(X.p * n_levels).round() / n_levels)
    model = RiskThresholdWrapper(OUTPUTS, **bounds)
    others = OTHERS.assign(p=(OTHERS.p * n_levels).round() / n_levels)
    model.fit(rows, Y, unlabelled=others)
    for line in pd.DataFrame(model.certificate_).itertuples():
        own = rows if line.subgroup is None else rows[rows.site == line.subgroup]
        assert_array_equal(follow(line.rule, own), model.predict(own))
        assert line.rule in repr(model.certificate_)


@pytest.mark.parametrize("protected", ["fine", "toxic"])
def test_an_even_chance_that_no_certifying_row_had(protected):
    rows = X.round(2)
    is_even = rows.p == 0.5
    model = RiskThresholdWrapper(OUTPUTS, max_risk=None, max_miss={protected: 0.05})
    (rule,) = model.fit(rows[~is_even], Y[~is_even]).certificate_.rule
    assert_array_equal(follow(rule, rows[is_even]), model.predict(rows[is_even]))


@pytest.mark.filterwarnings("ignore:.*reject")
def test_no_clause_asks_for_a_probability_above_one():
    rule = rule_of(OUTPUTS, X.round(), Y, max_risk=None, max_wrong=0.03)
    assert rule == "reject every row"


def test_a_column_may_be_the_probability_of_the_first_class():
    rows = X.assign(p=1 - X.p).round(1)
    outputs = PrecomputedClassifier(columns="p", classes=["toxic", "fine"])
    model = RiskThresholdWrapper(outputs, max_risk=0.1).fit(rows, Y)
    (rule,) = model.certificate_.rule
    assert rule.startswith("fine if p >")
    assert_array_equal(follow(rule, rows), model.predict(rows))


def test_it_is_never_laxer_than_the_gate_where_no_row_was_tested():
    p = np.linspace(0.99994, 1, 500)
    outputs = PrecomputedClassifier("score", columns="p")
    rule = rule_of(outputs, pd.DataFrame({"p": p}), p > 0)
    number = re.fullmatch(r"use the answer if p >= (\S+), otherwise reject", rule)[1]
    assert 0.99993 < float(number) < 0.99995


@pytest.mark.parametrize(
    ("estimator", "params", "pattern"),
    [
        (LogisticRegression(), {}, r"class 1 if P\(1\) >= \S+ class 0 if P\(1\) <= "),
        (LogisticRegression(), {"veto": is_noisy}, r"class 1 if P\(1\) >"),
        (LogisticRegression(), {"confidence": "margin"}, "the best guess if score_sam"),
        (
            FixedThresholdClassifier(LogisticRegression(), threshold=0.8),
            {},
            "the best guess if its probability >=",
        ),
    ],
    ids=["probability", "veto", "margin", "own threshold"],
)
def test_a_real_classifier(estimator, params, pattern):
    assert re.match(
        pattern, rule_of(estimator, *overlapping(2000), max_risk=0.1, **params)
    )


def test_probabilities_that_round_to_one():
    rows, y = overlapping(3000)
    model = RiskThresholdWrapper(GaussianNB(), max_risk=0.05).fit(np.tile(rows, 90), y)
    assert model.threshold_ == 1
    limit = float(
        re.search(r"1 - its probability <= (\S+),", model.certificate_.rule[0])[1]
    )
    doubt = model.predict_proba(np.tile(rows, 90)).min(axis=1)
    assert (
        (doubt <= limit) == decide(model, np.tile(rows, 90)).accepted
    ).mean() > 0.995


def test_three_classes_of_which_one_is_never_missed():
    rows, y = overlapping(3000, n_classes=3)
    rule = rule_of(LogisticRegression(), rows, y, max_risk=None, max_miss={1: 0.05})
    pattern = r"a best guess of class 0 or class 2 if its probability >=? \S+ a best "
    assert re.fullmatch(pattern + "guess of class 1, otherwise reject", rule)


def test_a_column_that_a_step_changes_is_not_named():
    halved = make_pipeline(FunctionTransformer(np.sqrt), OUTPUTS)
    assert "toxic if P(toxic) >=" in rule_of(
        halved, X.assign(p=X.p**2), Y, max_risk=0.1
    )


def test_a_split_level():
    rows = X.assign(id=range(3000), p=np.where(X.p > 0.9, 0.9, 0.6))
    outputs = PrecomputedClassifier("score", columns="p")
    rule = rule_of(outputs, rows, Y == "toxic", max_risk=0.3, tie_break="hash")
    assert re.match(
        r"use the answer if p > 0.6 \(and for \d+% of the rows at that", rule
    )


def test_no_rule_is_left_without_a_certificate():
    with pytest.warns(UserWarning, match="No threshold"):
        assert rule_of(OUTPUTS, X[:20], Y[:20]) == "reject every row"
    model = RiskThresholdWrapper(OUTPUTS).fit(X, Y)
    model.threshold_ = 0.5
    assert "Rule" not in repr(model.certificate_)


def test_a_notebook_shows_the_same_cells_and_names_stay_text():
    names = np.array(sorted(MARKUP[:2]))
    rows = pd.DataFrame({MARKUP[2]: X.p, "site": np.array(MARKUP)[X.site + 1]})
    model = RiskThresholdWrapper(
        PrecomputedClassifier(columns=MARKUP[2]),
        max_risk=dict.fromkeys(names.tolist(), 0.2),
        by="site",
    ).fit(rows, names[1 * (Y == "toxic")])
    tags, text = read_html(model.certificate_._repr_html_())
    assert tags == {"div", "table", "thead", "tbody", "tr", "th", "td", "p"}
    assert text.split() == repr(model.certificate_).split()
    assert f"{names[1]} if {MARKUP[2]} >=" in text
