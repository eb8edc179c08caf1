import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    f1_score,
    zero_one_loss,
)
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skreject import CoverageThresholdWrapper, RejectOptionClassifier, decide, metrics
from skreject.metrics import make_rejection_scorer
from tests.helpers import overlapping

X, y = overlapping()
WEIGHTS = np.where(y, 5.0, 1.0) * np.random.default_rng(0).random(len(y))


def chow(**params):
    return RejectOptionClassifier(LogisticRegression(), **params)


@pytest.mark.parametrize(
    ("function", "sign", "options"),
    [
        (metrics.rejection_risk, -1, {"cost": 0.3}),
        (metrics.rejection_risk, -1, {"cost": 0.3, "cost_matrix": [[0, 4], [1, 0]]}),
        (metrics.selective_risk, -1, {}),
        (metrics.generalized_risk, -1, {}),
        (metrics.coverage_score, 1, {}),
        (metrics.aurc, -1, {}),
        (metrics.excess_aurc, -1, {}),
        (metrics.augrc, -1, {}),
        (metrics.risk_at_coverage, -1, {"coverage": 0.9}),
        (metrics.coverage_at_risk, 1, {"risk": 0.01}),
    ],
)
def test_a_scorer_is_its_metric(function, sign, options):
    model = chow(reject_label="?").fit(X, y)
    decision = decide(model, X)
    arguments = [np.where(decision.accepted, decision.label, -1)]
    if function.__module__.endswith("_curves"):
        arguments = [decision.label, decision.confidence]
    expected = sign * function(y, *arguments, sample_weight=WEIGHTS, **options)
    for metric in function, function.__name__:
        scorer = pickle.loads(pickle.dumps(make_rejection_scorer(metric, **options)))
        assert scorer(model, X, y, sample_weight=WEIGHTS) == pytest.approx(expected)


def test_any_metric_on_the_accepted_rows():
    model = chow().fit(X, y)
    risk = metrics.selective_risk(y, model.predict(X))
    assert make_rejection_scorer(accuracy_score)(model, X, y) == pytest.approx(1 - risk)
    loss = make_rejection_scorer(zero_one_loss, greater_is_better=False)
    assert loss(model, X, y) == pytest.approx(-risk)


def test_without_a_cost_it_follows_the_estimator():
    model = chow(cost=0.4, cost_matrix=[[0, 4], [1, 0]]).fit(X, y)
    assert make_rejection_scorer()(model, X, y) == pytest.approx(model.score(X, y) - 1)


@pytest.mark.filterwarnings(
    "ignore:One or more of the test scores", "ignore:invalid value"
)
def test_rejecting_everything_never_wins():
    search = GridSearchCV(
        chow(calibration=None),
        {"theta": [0.0, 0.3]},
        scoring=make_rejection_scorer("selective_risk"),
    )
    assert search.fit(X, y).best_params_ == {"theta": 0.3}
    assert search.cv_results_["mean_test_score"].argmax() == 1


def test_weights_reach_a_dict_of_scorers(routing):
    train, test = np.arange(150), np.arange(150, 300)
    scoring = {
        "risk": make_rejection_scorer(cost=0.2),
        "aurc": make_rejection_scorer("aurc"),
    }
    search = GridSearchCV(
        chow(), {"theta": [0.2]}, scoring=scoring, refit=False, cv=[(train, test)]
    )
    search.fit(X, y, sample_weight=WEIGHTS)
    model = chow().fit(X[train], y[train], WEIGHTS[train])
    expected = model.score(X[test], y[test], WEIGHTS[test]) - 1
    assert search.cv_results_["mean_test_risk"] == pytest.approx([expected])


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("acuracy", {}, "metric must be a function, the name"),
        ("aurc", {"cost": 0.2}, "cost"),
        ("risk_at_coverage", {}, "coverage"),
        ("risk_at_coverage", {"coverage": 80}, "coverage must be"),
        ("rejection_risk", {"cost": -1}, "cost must be"),
    ],
)
def test_mistakes_are_caught_before_the_search(metric, options, message):
    with pytest.raises(ValueError, match=message):
        make_rejection_scorer(metric, **options)


@pytest.mark.parametrize("routing", [True], indirect=True)
@pytest.mark.parametrize("alias", [None, True, "loan"])
@pytest.mark.parametrize(
    "model",
    [
        chow(),
        CoverageThresholdWrapper(DecisionTreeClassifier(max_depth=1), random_state=0),
    ],
    ids=["chow", "tied"],
)
def test_a_metric_gets_its_rows_of_routed_metadata(model, alias, routing):
    def gain(y_true, y_pred, amount):
        return np.where(y_true == y_pred, amount, -amount).sum()

    scorer, amount = make_rejection_scorer(gain), np.arange(len(y))
    if alias is not None:
        scorer.set_score_request(amount=alias)
    train, test = np.arange(200), np.arange(200, 300)
    found = cross_validate(
        model,
        X,
        y,
        scoring={"gain": scorer, "risk": make_rejection_scorer()},
        cv=[(train, test)],
        params={"loan" if alias == "loan" else "amount": amount},
        return_estimator=True,
    )
    predicted = found["estimator"][0].predict(X[test])
    rows = predicted != -1
    assert found["test_gain"] == gain(
        y[test][rows], predicted[rows], amount[test][rows]
    )


def test_a_scorers_cost_keeps_the_models_matrix():
    matrix = np.array([[0, 1], [9, 0]])
    rows, labels = overlapping(500)
    model = RejectOptionClassifier(GaussianNB(), cost=0.6, cost_matrix=matrix)
    decision = decide(model.fit(rows, labels), rows)
    by_hand = np.where(decision.accepted, matrix[labels, decision.label], 0.7).mean()
    scorer = metrics.make_rejection_scorer(cost=0.7)
    assert scorer(model, rows, labels) == pytest.approx(-by_hand)
    plain = np.where(decision.accepted, labels != decision.label, 0.7).mean()
    scorer = metrics.make_rejection_scorer(cost=0.7, cost_matrix=None)
    assert scorer(model, rows, labels) == pytest.approx(-plain)


@pytest.mark.parametrize(
    ("name", "metric", "n_classes"),
    [
        ("f1", f1_score, 2),
        ("f1_macro", partial(f1_score, average="macro"), 3),
        ("balanced_accuracy", balanced_accuracy_score, 3),
    ],
)
def test_scikit_learns_names_score_the_answers(name, metric, n_classes, routing):
    rows, labels = overlapping(500, n_classes)
    model = RejectOptionClassifier(GaussianNB(), cost=0.1).fit(rows, labels)
    kept = decide(model, rows).accepted
    answers = labels[kept], model.predict(rows)[kept]
    scorer = pickle.loads(pickle.dumps(metrics.make_rejection_scorer(name)))
    assert scorer(model, rows, labels) == pytest.approx(metric(*answers))
    weights = 1.0 + labels
    weighted = metric(*answers, sample_weight=weights[kept])
    assert scorer(model, rows, labels, weights) == pytest.approx(weighted)


def test_but_not_those_that_need_scores():
    with pytest.raises(ValueError, match="a metric of labels, got 'roc_auc'"):
        metrics.make_rejection_scorer("roc_auc")
    with pytest.raises(ValueError, match="pass the function"):
        metrics.make_rejection_scorer("f1", average="macro")
