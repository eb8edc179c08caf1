import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skreject import (
    CoverageThresholdWrapper,
    ExploratoryLearner,
    KernelRejectionSVM,
    PurchaseError,
    RejectOptionClassifier,
    decide,
)
from skreject.datasets import make_hidden_class
from skreject.explore._default import BlockScaler
from tests.explore.helpers import DATA, QUICK_LAYER, TRUTH, X_NEW, X, learner, y
from tests.helpers import assert_same_decision, name

# On so few rows the observed columns seldom reach the default accept_accuracy.
shut_gate = pytest.mark.filterwarnings("ignore:Next to every row")


@pytest.fixture(scope="module")
def default():
    return learner(estimator=None, accept_accuracy=0.93).fit(X, y)


def three_steps(n_rows, seed):
    """Each of three columns tells the class of a third of the rows. One is noise."""
    rng = np.random.default_rng(seed)
    labels, third = rng.integers(3, size=n_rows), rng.integers(3, size=n_rows)
    rows = rng.normal(size=(n_rows, 4)) / 10
    rows[np.arange(n_rows), third] += 1 + labels
    return rows, np.array(["a", "b", "c"])[labels]


def test_a_gap_in_an_observed_column_is_named():
    rows, labels = three_steps(150, 0)
    frame = pd.DataFrame(rows, columns=["age", "pulse", "scan", "ratio"])
    model = ExploratoryLearner(candidates=["scan"], error_cost=100, random_state=0)
    with pytest.raises(ValueError, match=r"NaN in 'ratio'\. .* not in candidates"):
        model.fit(frame, labels).predict(frame.assign(scan=np.nan, ratio=np.nan))


def test_it_finds_the_hidden_class(default):
    single = KernelRejectionSVM(cost=0.3).fit(X[:, :2], y).predict(X_NEW[:, :2])
    assert DATA.angles[default.selected_[0]] >= 50
    assert (default.predict(X_NEW) == TRUTH).mean() > (single == TRUTH).mean() + 0.05
    assert default.spent_ <= default.budget_ == 0.2 * 9 * 600


def test_the_default_needs_no_scaling(default):
    scale = 10.0 ** np.arange(-5, 6)
    model = learner(estimator=None, accept_accuracy=0.93).fit(X * scale + 3, y)
    assert (model.predict(X_NEW * scale + 3) == default.predict(X_NEW)).mean() > 0.99


def test_each_block_has_the_same_weight():
    rows = np.column_stack([X, np.ones(len(X))])
    variances = BlockScaler([10, 2]).fit_transform(rows).var(axis=0)
    assert_allclose([variances[:10].sum(), variances[10], variances[11]], [1, 1, 0])


@pytest.mark.parametrize("selection", ["cv", "train"])
@pytest.mark.parametrize("strategy", ["median_elimination", "uniform"])
@pytest.mark.parametrize(
    "layer",
    [
        QUICK_LAYER,
        CoverageThresholdWrapper(GaussianNB(), coverage=0.65),
        make_pipeline(StandardScaler(), KernelRejectionSVM(cost=0.3, C=3)),
    ],
    ids=name,
)
@pytest.mark.filterwarnings("ignore:There is one layer")
@shut_gate
def test_any_rejector_can_be_the_layer(layer, strategy, selection):
    columns = [0, 1, 2, 10]
    model = learner(
        estimator=layer,
        candidates={"flat": 2, "steep": 3},
        budget_ratio=0.6,
        strategy=strategy,
        selection=selection,
    ).fit(X[:, columns], y)
    assert {type(fitted) for fitted in model.layers_} == {type(layer)}
    predicted = model.predict(X_NEW[:, columns])
    assert (predicted == TRUTH).mean() > 0.65
    if len(model.layers_) != 2:
        # Naive Bayes cannot always use the purchase, and only "cv" notices that.
        assert (selection, type(layer)) in {
            ("cv", type(QUICK_LAYER)),
            ("cv", CoverageThresholdWrapper),
        }
        accuracy = None if model.threshold_ is None else model.accept_accuracy
        alone = learner(estimator=layer, candidates=[2, 3], max_layers=1)
        alone.set_params(accept_accuracy=accuracy).fit(X[:, columns], y)
        assert_array_equal(predicted, alone.predict(X_NEW[:, columns]))


def test_the_papers_rounds():
    history = (
        learner(candidates=[6, 7, 8, 9, 10], budget=600, selection="train")
        .fit(X, y)
        .history_
    )
    assert history["round"].tolist() == [1] * 5 + [2] * 3 + [3] * 2
    assert history["spend"].tolist() == [40] * 5 + [66] * 3 + [100] * 2
    assert history["rows"].tolist() == [40] * 5 + [106] * 3 + [206] * 2
    for _, entries in pd.DataFrame(history).groupby("round"):
        assert entries.kept.sum() == -(-len(entries) // 2)
        assert (
            entries.risk[entries.kept].max()
            <= entries.risk[~entries.kept].min() + 1e-12
        )


def test_uniform_divides_by_the_sum_of_prices():
    model = learner(
        candidates=[9, 10],
        prices={9: 2.5},
        budget=200,
        strategy="uniform",
        selection="train",
    )
    assert model.fit(X, y).history_["rows"].tolist() == [57, 57]
    assert model.spent_ == 57 * 3.5


@pytest.mark.parametrize("accuracy", [0.85, 0.95])
def test_the_first_gate_is_as_wide_as_its_accuracy_allows(accuracy):
    big = make_hidden_class(12_000, random_state=1)
    model = learner(max_layers=1, accept_accuracy=accuracy).fit(
        big.data[:6000], big.target[:6000]
    )
    decision = decide(model, big.data[6000:])
    assert (decision.label == big.target[6000:])[
        decision.accepted
    ].mean() == pytest.approx(accuracy, abs=0.02)
    assert model.spent_ == 0


def test_the_cascade_is_its_layers_in_turn(default):
    first = decide(default.layers_[0], X_NEW[:, :2])
    second = decide(
        default.layers_[1], X_NEW[:, [0, 1, *DATA.candidates[default.selected_[0]]]]
    )
    passed_on, decision = first.confidence < default.threshold_, decide(default, X_NEW)
    assert 0.1 < passed_on.mean() < 0.9
    assert_array_equal(decision.label, np.where(passed_on, second.label, first.label))
    assert_array_equal(decision.accepted, ~passed_on | second.accepted)
    expected = np.where(
        passed_on, second.confidence, first.confidence - default.threshold_
    )
    assert_allclose(decision.confidence, expected, atol=1e-9)
    assert_array_equal(default.trace(X_NEW).layer, passed_on)


def test_theta_overrides_a_given_layer_only_when_set():
    for theta, level in (None, 0.3), (0.1, 0.1):
        model = learner(theta=theta, cost=0.2, accept_accuracy=None, max_layers=1).fit(
            X, y
        )
        assert model.layers_[0].theta_ == level
        assert_allclose(
            model.score_samples(X),
            model.layers_[0].score_samples(X[:, :2]) - (1 - level),
        )
    with pytest.raises(ValueError, match="theta must be None"):
        learner(
            estimator=CoverageThresholdWrapper(GaussianNB()), theta=0.1, max_layers=1
        ).fit(X, y)


def test_three_layers_three_classes_and_serving_in_steps():
    (rows, labels), (new, truth) = three_steps(600, 0), three_steps(300, 1)
    layer = RejectOptionClassifier(
        RandomForestClassifier(10, max_features=None, min_samples_leaf=5), cost=0.3
    )
    model = learner(
        estimator=layer,
        candidates=[1, 2, 3],
        prices={2: 3},
        budget_ratio=0.9,
        max_layers=4,
    ).fit(rows, labels)
    assert sorted(model.selected_) == [1, 2]
    assert (model.predict(new) == truth).mean() > 0.9
    known, paid = np.where(np.arange(4) == 0, new, np.nan), np.zeros(len(new))
    for candidate in model.selected_:
        needed = model.required_features(known)
        assert set(needed) == {candidate, None}
        first = np.argmax(needed == candidate)
        with pytest.raises(
            PurchaseError,
            match=f"Rows {first}, .* candidate {candidate}, which is missing",
        ):
            model.predict(known)
        known[needed == candidate, candidate] = new[needed == candidate, candidate]
        paid[needed == candidate] += 3 if candidate == 2 else 1
    assert set(model.required_features(known)) == {None}
    assert_same_decision(decide(model, known), decide(model, new))
    assert_array_equal(model.trace(known)["spend"], paid)


@pytest.mark.parametrize("layer", [None, QUICK_LAYER], ids=name)
@pytest.mark.parametrize("seed", range(2))
def test_noise_is_not_worth_a_layer(layer, seed):
    rows = np.hstack([X[:, :2], np.random.default_rng(seed).normal(size=(len(X), 3))])
    with pytest.warns(UserWarning, match="one layer: no candidate lowered"):
        model = learner(estimator=layer, candidates=[2, 3, 4]).fit(rows, y)
    assert (model.selected_, len(model.layers_), model.history_["kept"][-1]) == (
        [],
        1,
        False,
    )


@shut_gate
def test_a_lone_layer_drops_a_gate_that_costs_more_than_its_own():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(3000, 3)), rng.integers(2, size=3000)
    rows[:, 0] += 1.5 * labels
    settings = {"candidates": [1, 2], "accept_accuracy": 0.97}
    with pytest.warns(UserWarning, match="uses its own gate"):
        model = learner(**settings).fit(rows[:1000], labels[:1000])
    strict = learner(**settings, max_layers=1).fit(rows[:1000], labels[:1000])
    new, truth = rows[1000:], labels[1000:]
    assert model.threshold_ is None
    assert_array_equal(model.predict(new), model.layers_[0].predict(new[:, :1]))
    assert model.score(new, truth) > strict.score(new, truth) + 0.03


def test_nothing_is_bought_if_nothing_is_rejected():
    with pytest.warns(UserWarning, match="rejects no row"):
        assert learner(accept_accuracy=0.5).fit(X, y).spent_ == 0


@pytest.mark.parametrize("selection", ["cv", "train"])
@pytest.mark.filterwarnings("ignore:There is one layer")
@shut_gate
def test_a_small_budget_names_the_least_that_works(selection):
    with pytest.raises(ValueError, match="least budget") as error:
        learner(budget=5, selection=selection).fit(X, y)
    least = float(str(error.value).split()[-1].rstrip("."))
    assert (
        0
        < learner(estimator=None, budget=least, selection=selection).fit(X, y).spent_
        <= least
    )
    with pytest.raises(ValueError, match="least budget"):
        learner(budget=least - 1, selection=selection).fit(X, y)
    with pytest.warns(UserWarning, match="least budget.*one layer"):
        model = learner(budget_ratio=0.001, selection=selection).fit(X, y)
    assert (len(model.layers_), model.spent_) == (1, 0)


def test_one_candidate_and_more_budget_than_rows():
    model = learner(candidates=[10], budget=1e6, selection="train").fit(X, y)
    assert (model.selected_, model.spent_) == ([10], 600)


def test_a_pipeline_layer_gets_a_frame_with_text_and_bought_columns():
    frame = pd.DataFrame(X, columns=DATA.feature_names, index=np.zeros(len(X), int))
    frame = frame.assign(
        ward=np.resize(["east", None], len(X)), patient=np.arange(len(X))
    )
    encode = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
        remainder="passthrough",
    )
    candidates = {"flat": DATA.feature_names[2:9], "steep": DATA.feature_names[9:]}
    model = learner(
        estimator=make_pipeline(encode, QUICK_LAYER),
        candidates=candidates,
        id_column="patient",
        selection="train",
    )
    seen = model.fit(frame, y).layers_[1].feature_names_in_.tolist()
    assert seen == ["x1", "x2", "ward", *candidates[model.selected_[0]]]
    assert model.score(frame, y) > 0.8
    with pytest.raises(ValueError, match="pass a Pipeline with preprocessing"):
        model.set_params(estimator=None).fit(frame, y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"candidates": []}, "candidates must be"),
        ({"candidates": {"a": []}}, "candidates must be"),
        ({"candidates": ["tsh"]}, "column 'tsh'"),
        ({"candidates": [11]}, "column 11"),
        ({"candidates": {"a": [3, 4], "b": [4]}}, "more than once"),
        ({"candidates": range(11)}, "at least one observed"),
        ({"id_column": 10}, "also in candidates"),
        ({"prices": {"typo": 2}}, "prices lists 'typo'"),
        ({"prices": {"angle_10": 0}}, "above 0"),
        ({"prices": {"angle_10": np.nan}}, "comes free with a test"),
        ({"oracle": max}, "id_column must be set"),
        ({"estimator": LogisticRegression()}, "must be a rejector"),
        (
            {"estimator": RejectOptionClassifier(FrozenEstimator(GaussianNB()))},
            "frozen",
        ),
    ],
)
def test_bad_settings(params, message):
    with pytest.raises(ValueError, match=message):
        learner(**params).fit(X, y)


def test_verbose_shows_the_spend(capsys):
    ExploratoryLearner(
        QUICK_LAYER, candidates=[10], budget=300, selection="train", verbose=1
    ).fit(X, y)
    assert "300/300" in capsys.readouterr().err


@pytest.mark.parametrize(
    "params", [{"candidates": [2]}, {"candidates": [0], "id_column": 3}]
)
def test_a_position_that_is_also_another_columns_name_is_refused(params):
    frame = pd.DataFrame(X[:, [0, 1, 9, 10]], columns=[1, 2, 3, 4])
    model = learner(max_layers=1, accept_accuracy=None, **params)
    with pytest.raises(ValueError, match=r"ambiguous.*X.rename\(columns=str\)"):
        model.fit(frame, y)
    model.fit(frame.set_axis(range(4), axis=1), y)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"accept_accuracy": 0.999}, "accept_accuracy=0.999"),
        ({"accept_accuracy": None, "theta": 0.0}, "Raise theta"),
    ],
)
def test_a_first_gate_that_answers_nothing_is_reported(params, cause):
    with pytest.warns(UserWarning, match=f"pay for candidate 10.*{cause}"):
        model = learner(candidates=[10], selection="train", **params).fit(X, y)
    assert model.trace(X_NEW).layer.mean() > 0.98


@pytest.mark.parametrize(
    "layer", [RejectOptionClassifier(GaussianNB()), KernelRejectionSVM()]
)
def test_a_layer_that_was_left_at_its_default_runs_at_the_learners_cost(layer):
    model = learner(
        estimator=make_pipeline(StandardScaler(), layer),
        cost=0.45,
        accept_accuracy=None,
        max_layers=1,
    )
    assert model.fit(X, y).layers_[0][-1].theta_ == 0.45
    assert model.set_params(theta=0.2).fit(X, y).layers_[0][-1].theta_ == 0.2
