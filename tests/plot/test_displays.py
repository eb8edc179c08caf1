import pickle
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import CoverageThresholdWrapper, RejectOptionClassifier, metrics
from skreject.plot import (
    ErrorBudgetDisplay,
    ExplorationDisplay,
    RejectionRegionDisplay,
    RiskCoverageDisplay,
    SpendRiskDisplay,
)
from tests.cascade.helpers import adding_cascade, evidence
from tests.explore import helpers as lab
from tests.explore.helpers import money_learner, patients
from tests.helpers import overlapping, run_python
from tests.monitoring.helpers import fitted

X, y = overlapping()
X = X[:, :2]


def search():
    pipeline = make_pipeline(
        StandardScaler(), RejectOptionClassifier(LogisticRegression())
    )
    return GridSearchCV(pipeline, {"rejectoptionclassifier__theta": [0.2]}, cv=2)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_operating_point_lies_on_the_curve():
    model, weights = search().fit(X, 2 * y - 1), 1 + y
    display = RiskCoverageDisplay.from_estimator(
        model, X, 2 * y - 1, sample_weight=weights
    )
    arguments = 2 * y - 1, model.predict(X)
    point = [
        f(*arguments, sample_weight=weights)
        for f in (metrics.coverage_score, metrics.selective_risk)
    ]
    assert_allclose(display.point_.get_xydata(), [point])
    assert np.interp(point[0], *display.line_.get_data()) == pytest.approx(point[1])
    assert (display.best_line_.get_ydata() <= display.line_.get_ydata() + 1e-12).all()


def test_the_line_bends_across_a_tie_and_encloses_the_aurc():
    display = RiskCoverageDisplay.from_predictions([0] * 4, [0, 1, 1, 1], [2, 1, 1, 1])
    coverage, risk = display.line_.get_data()
    assert np.interp(0.5, coverage, risk) == pytest.approx(0.5)
    assert (risk[1:] + risk[:-1]) @ np.diff(coverage) / 2 == pytest.approx(
        display.aurc, abs=1e-4
    )


def test_several_models_share_one_legend_and_names_stay_text():
    model, ax = search().fit(X, y), plt.subplots()[1]
    for name in "_first", r"$\oops$ second":
        RiskCoverageDisplay.from_estimator(model, X, y, name=name, ax=ax)
    ax.figure.canvas.draw()
    first, second, *others = legend(ax)
    assert "_first (AURC" in first
    assert "second" in second
    assert others == ["Best possible ranking", "Operating point"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_grey_area_is_what_the_model_rejects(frame):
    rows, labels = (
        frame({"age": X[:, 0], "pulse": X[:, 1]}),
        np.array(["home", "icu"])[y],
    )
    model = search().fit(rows, labels)
    display = RejectionRegionDisplay.from_estimator(
        model, rows, labels, grid_resolution=20
    )
    predicted = model.predict(
        frame({"age": display.xx0.ravel(), "pulse": display.xx1.ravel()})
    )
    grey = np.ptp(np.asarray(display.surface_.get_array()), axis=-1) == 0
    assert 0 < grey.mean() < 1
    assert_array_equal(grey.ravel(), predicted == "reject")
    assert (display.ax_.get_xlabel(), legend(display.ax_)) == (
        "age",
        ["home", "icu", "Rejected"],
    )


def test_the_region_needs_two_features():
    with pytest.raises(ValueError, match="needs two features"):
        RejectionRegionDisplay.from_estimator(search(), lab.X)


@pytest.mark.parametrize("n_axes", [0, 1, 2])
def test_exploration_shows_the_history(n_axes):
    model = CoverageThresholdWrapper(
        lab.learner(selection="train"), random_state=0
    ).fit(lab.X, lab.y)
    history = model.estimator_.history_
    display = ExplorationDisplay.from_estimator(
        make_pipeline(model), ax=plt.subplots(n_axes)[1] if n_axes else None
    )
    for candidate, line in display.lines_.items():
        assert_array_equal(
            line.get_ydata(), history["risk"][history["candidate"] == candidate]
        )
    assert (
        sum(bar.get_height() for bar in display.ax_[1].patches)
        == model.estimator_.spent_
    )
    assert f"{model.estimator_.selected_[0]} (selected)" in legend(display.ax_[0])


def test_each_layers_first_round_is_marked():
    model = money_learner(max_layers=3, budget_ratio=0.6)
    history = model.fit(*patients(2000)).history_
    display = ExplorationDisplay.from_estimator(model)
    assert list(display.layer_marks_) == [1, 2]
    for layer, line in display.layer_marks_.items():
        assert_array_equal(
            history["round"] > line.get_xdata()[0], history["layer"] >= layer
        )
    assert_array_equal(
        display.lines_["strong"].get_ydata(),
        history["total"][history["candidate"] == "strong"],
    )


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (make_pipeline("passthrough", adding_cascade()), evidence(900)),
        (money_learner(cost_matrix=[[0, 1], [2, 0]]), patients(900)),
    ],
    ids=["cascade", "learner"],
)
def test_spend_and_risk_add_up_to_the_cross_validated_score(model, rows):
    display = SpendRiskDisplay.from_estimator(
        model, *rows, error_costs=[1000, 1, 2, 100], cv=KFold(3), name="$5 plan"
    )
    assert display.error_costs.tolist() == [1, 2, 100, 1000]
    assert 0 == display.spend[0] < display.spend[2] < display.spend[3]
    assert 1 - display.risk[2] - display.spend[2] / 100 == pytest.approx(
        cross_val_score(model, *rows, cv=KFold(3)).mean()
    )
    assert_array_equal(display.line_.get_data(), [display.spend, display.risk])
    assert [text.get_text() for text in display.ax_.texts] == ["1, 2", "100", "1,000"]
    assert legend(display.ax_) == [r"\$5 plan"]


def test_spend_needs_a_cascade_and_costs():
    with pytest.raises(TypeError, match="got GridSearchCV"):
        SpendRiskDisplay.from_estimator(search(), X, y, error_costs=[1])
    for costs in [], [-1], None:
        with pytest.raises((TypeError, ValueError), match="error_costs"):
            SpendRiskDisplay.from_estimator(adding_cascade(), X, y, error_costs=costs)


def test_a_learner_that_bought_nothing():
    with pytest.raises(ValueError, match="bought nothing"):
        ExplorationDisplay.from_estimator(lab.learner(max_layers=1).fit(lab.X, lab.y))


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"skreject\[plot\]"):
        RiskCoverageDisplay.from_predictions([0], [0], [1])


def test_a_search_that_was_loaded_in_a_new_process(tmp_path):
    model = search().fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X, y)))
    code = (
        "import pickle, sys, pathlib; from skreject import metrics, plot\n"
        "loaded = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())\n"
        "plot.RejectionRegionDisplay.from_estimator(*loaded)\n"
        "print(plot.RiskCoverageDisplay.from_estimator(*loaded).aurc)\n"
        "print(-metrics.make_rejection_scorer('aurc')(*loaded))"
    )
    printed = [
        float(line) for line in run_python(code, tmp_path / "model").stdout.split()
    ]
    assert printed == pytest.approx(
        [-metrics.make_rejection_scorer("aurc")(model, X, y)] * 2
    )


def test_an_error_budget_through_time():
    model = fitted(max_risk=0.1)
    with pytest.raises(ValueError, match="no audit yet"):
        ErrorBudgetDisplay.from_estimator(model)
    rows = np.full((10, 1), 0.99)
    for n_answers, n_errors in (10, 2), (0, 0), (5, 4):
        model.update(rows, np.arange(10) >= n_errors, np.arange(10) < n_answers)
    display = ErrorBudgetDisplay.from_estimator(model, window=1)
    share, recent, overall, debt = (line.get_ydata() for line in display.lines_)
    assert_allclose(display.lines_[0].get_xdata(), [10, 20, 30])
    assert_allclose(share, [1, 0, 0.5])
    assert_allclose(recent, [0.2, np.nan, 0.8])
    assert_allclose(overall, [0.2, 0.2, 0.4])
    assert_allclose(debt, [1, 1, 4.5])
    assert display.axes_[2].lines[1].get_ydata() == [30, 30]
    with pytest.raises(TypeError, match="must be an AdaptiveThresholdWrapper"):
        ErrorBudgetDisplay.from_estimator(LogisticRegression())
