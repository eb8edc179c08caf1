import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from skreject import CoverageThresholdWrapper
from skreject.metrics import rejection_report

Y_TRUE, Y_PRED = [0, 0, 0, 0, 1, 1], [0, 0, 1, -1, -1, -1]


def test_figures_and_exact_intervals():
    groups = ["n", "s", "s", None, "n", np.nan]
    report = rejection_report(
        Y_TRUE, Y_PRED, groups=groups, confidence_level=0.9, output_dict=True
    )
    overall = report["overall"]
    assert [overall[key] for key in ("support", "accepted", "errors")] == [6, 3, 1]
    assert overall["coverage_interval"] == pytest.approx(
        binomtest(3, 6).proportion_ci(0.9)
    )
    assert overall["selective_risk_interval"] == pytest.approx(
        binomtest(1, 3).proportion_ci(0.9)
    )
    assert report["classes"][0]["coverage"] == 0.75
    assert np.isnan(report["classes"][1]["selective_risk"])
    assert {k: line["coverage"] for k, line in report["groups"].items()} == {
        "n": 0.5,
        "s": 1,
        None: 0,
    }


def test_whole_weights_are_repeats_and_others_have_no_interval():
    counts = [1, 2, 3, 1, 2, 1]
    repeated = rejection_report(np.repeat(Y_TRUE, counts), np.repeat(Y_PRED, counts))
    weighted = rejection_report(Y_TRUE, Y_PRED, sample_weight=counts)
    table, note = weighted.rsplit("\n\n", 1)
    assert table == repeated
    assert note.startswith("Weights count as repeats")
    assert "[" not in rejection_report(Y_TRUE, Y_PRED, sample_weight=[0.5] * 6)


def test_it_shows_a_rare_class_being_rejected():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 6000, p=[0.70, 0.22, 0.08])
    X = rng.normal(size=(6000, 2)) + np.array([[0, 0], [3, 0], [1, 1.5]])[y]
    model = CoverageThresholdWrapper(LogisticRegression(), random_state=0).fit(
        X[:4000], y[:4000]
    )
    report = rejection_report(y[4000:], model.predict(X[4000:]), output_dict=True)
    assert report["overall"]["coverage"] == pytest.approx(0.8, abs=0.04)
    assert report["classes"][2]["coverage"] < 0.5


def test_true_and_predicted_classes_have_their_own_lines():
    y_true = ["good"] * 6 + ["bad"] * 4
    y_pred = ["good"] * 4 + ["bad", "reject"] + ["good", "good", "bad", "reject"]
    report = rejection_report(y_true, y_pred, output_dict=True)
    assert report["classes"]["good"]["selective_risk"] == pytest.approx(1 / 5)
    approved = report["predicted"]["good"]
    assert (approved["support"], approved["errors"]) == (6, 2)
    assert approved["selective_risk_interval"] == pytest.approx(
        binomtest(2, 6).proportion_ci()
    )
    assert np.isnan(approved["coverage"])
    titles = [
        line.split("  ")[0] for line in rejection_report(y_true, y_pred).split("\n")
    ]
    assert {"true class good", "predicted good"} <= set(titles)


@pytest.mark.parametrize(
    "hold",
    [
        pd.DataFrame,
        dict,
        lambda c: list(c.values()),
        lambda c: list(zip(*c.values(), strict=True)),
    ],
    ids=["frame", "dict", "columns", "rows"],
)
def test_several_columns_give_a_line_for_each_combination(hold):
    columns = {"sex": ["m", "f", "f", "m", None], "band": [10, 9, 9, 9, 9]}
    report = rejection_report(
        [0, 0, 1, 1, 1], [0, -1, 0, 1, 1], groups=hold(columns), output_dict=True
    )
    found = [(k, v["accepted"], v["errors"]) for k, v in report["groups"].items()]
    assert found == [
        (("f", 9), 1, 1),
        (("m", 9), 1, 0),
        (("m", 10), 1, 0),
        ((None, 9), 1, 0),
    ]


def test_of_150_classes_the_text_shows_the_worst_and_pools_the_rest():
    y_true = np.repeat([f"intent{k}" for k in range(150)], 20).astype(object)
    y_pred = y_true.copy()
    y_pred[:12] = "intent7"
    y_pred[100:115] = "reject"
    y_pred[400::200] = "intent9"  # One error in each of 13 classes.
    lines = [line.split() for line in rejection_report(y_true, y_pred).split("\n")]
    assert len(lines) < 30
    true = {line[2]: line[3:] for line in lines if line[:2] == ["true", "class"]}
    assert next(iter(true)) == "intent0"
    assert true["intent5"][:4] == ["20", "15", "0", "0.250"]
    assert true["(139"][:5] == ["others)", "2780", "0", "4", "1.000"]
    predicted = [line[1:3] for line in lines if line[:1] == ["predicted"]]
    assert predicted == [["intent9", "33"], ["intent7", "32"], ["(148", "others)"]]
    assert len(rejection_report(y_true, y_pred, output_dict=True)["classes"]) == 150
