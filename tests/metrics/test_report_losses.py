"""The report's counts, money and ratios, and its form in a notebook."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

from skreject import PrecomputedClassifier, RejectOptionClassifier, decide, metrics
from skreject.metrics import rejection_report
from tests.helpers import MARKUP, read_html

# The guesses are 0, 0, 1, 0, 1, 1, and the last three are rejected.
P = np.array([0.1, 0.1, 0.9, 0.4, 0.6, 0.6])
Y = np.array([0, 1, 1, 1, 0, 1])
MODEL = RejectOptionClassifier(PrecomputedClassifier(classes=[0, 1])).fit(P)
DECISION = decide(MODEL, P)
MONEY = {"cost": 5, "cost_matrix": [[0, 20], [100, 0]]}
LOSSES = "loss", "loss_answering_all", "loss_rejecting_all"


def test_money_worked_by_hand():
    report = rejection_report(Y, DECISION, **MONEY, output_dict=True)
    overall, ill = report["overall"], report["classes"][1]
    assert (overall["rejected"], ill["rejected"], ill["errors"]) == (3, 2, 1)
    assert [6 * overall[key] for key in LOSSES] == pytest.approx([115, 220, 30])
    assert [4 * ill[key] for key in LOSSES] == pytest.approx([110, 200, 20])
    text = rejection_report(Y, DECISION, **MONEY, digits=1)
    assert [line.split()[-2:] for line in text.splitlines()[-3:]] == [
        ["19.2", "115.0"],
        ["36.7", "220.0"],
        ["5.0", "30.0"],
    ]


def test_predictions_lack_only_the_loss_of_answering_every_row():
    options = {"cost": np.linspace(0, 1, 6), "sample_weight": [1, 2, 0.5, 3, 0, 1]}
    said = MODEL.predict(P)
    ours = rejection_report(Y, said, **options, output_dict=True)["overall"]
    assert ours["loss"] == pytest.approx((2 + 3 * 0.6 + 1) / 7.5)
    assert ours["loss_rejecting_all"] == pytest.approx(3.4 / 7.5)
    assert np.isnan(ours["loss_answering_all"])
    assert "pass decide(model, X)" in rejection_report(Y, said, **options)
    assert rejection_report(Y, said) == rejection_report(Y, DECISION)


def test_the_other_metrics_take_a_decision_too():
    assert metrics.coverage_score(Y, DECISION) == 0.5
    assert metrics.rejection_risk(Y, DECISION, **MONEY) == pytest.approx(115 / 6)
    curve = DECISION.label, DECISION.confidence
    assert metrics.aurc(Y, DECISION, DECISION.confidence) == metrics.aurc(Y, *curve)


def test_a_part_of_the_rows_may_lack_a_class():
    report = rejection_report(Y[Y == 1], DECISION[Y == 1], **MONEY, output_dict=True)
    assert report["overall"]["loss"] == 110 / 4


def test_labels_in_another_order_than_the_rows_are_refused():
    decision = decide(MODEL, pd.Series(P)[::-1])
    assert metrics.selective_risk(pd.Series(Y)[::-1], decision) == 1 / 3
    for call in rejection_report, partial(metrics.aurc, confidence=P):
        with pytest.raises(ValueError, match=r"y_true\.loc\[X\.index\]"):
            call(pd.Series(Y), decision)
    with pytest.raises(ValueError, match="in another order"):
        decision[pd.Series(Y) == 1]


def test_each_group_is_compared_with_the_largest():
    groups = ["a"] * 2 + ["b"] * 8 + ["c"] * 4 + ["d"]
    said = [-1, 0] + [-1, -1] + [0] * 6 + [-1, -1, -1, 0] + [0]
    report = rejection_report([0] * 15, said, groups=groups, output_dict=True)
    ratios = {name: line["rejection_ratio"] for name, line in report["groups"].items()}
    assert ratios == {"a": 2, "b": 1, "c": 3, "d": 0}
    text = rejection_report([0] * 3, [0, 0, -1], groups=["x", "x", "y"])
    assert text.endswith(
        "inf\n\nThe ratio is a group's share of rejected rows over that of group 'x'."
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"cost": 5}, "divided by the cost of an error"), (MONEY | {"cost": None}, "too")],
)
def test_half_of_the_costs_in_money_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rejection_report(Y, DECISION, **options)


def test_a_notebook_shows_the_same_cells_and_names_stay_text():
    names = np.array(MARKUP)
    report = rejection_report(names, names, cost=0.2, groups=names)
    tags, text = read_html(report._repr_html_())
    assert tags == {"div", "table", "thead", "tbody", "tr", "th", "td", "p"}
    assert text.split() == report.split()
    assert type(pickle.loads(pickle.dumps(report))) is str
