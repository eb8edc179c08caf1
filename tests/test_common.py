"""What every rejector promises."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import decide, metrics
from tests.helpers import assert_same_decision, every_rejector, name, overlapping

X, y = overlapping()
X_NEW, y_NEW = overlapping(120, seed=1)
COLUMNS = ["age", "pulse", "noise", "lab"]
CONTAINERS = {
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(
        X, columns=COLUMNS, index=np.arange(len(X))[::-1] // 2
    ),
    "polars": lambda X: pl.DataFrame(X, schema=COLUMNS, orient="row"),
    "arrow": lambda X: pa.table(dict(zip(COLUMNS, X.T, strict=True))),
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
}
LABELS = {
    "text": np.array(["home", "icu"])[y],
    "with reject": np.array(["keep", "reject"])[y],
    "bool": y.astype(bool),
    "uint8": (255 * y).astype(np.uint8),
    "signs": 2 * y - 1,
    "int8 extremes": np.array([-128, -1], dtype=np.int8)[y],
    "huge": np.array([2**60 + 1, 2**60 + 2], dtype=np.uint64)[y],
    "floats": y.astype(float),
    "categorical": pd.Series(pd.Categorical.from_codes(y, ["home", "icu"])),
    "string": pd.Series(np.array(["home", "icu"])[y], dtype="string"),
}


@pytest.fixture(scope="module", params=every_rejector(), ids=name)
def fitted(request):
    return clone(request.param).fit(X, y)


@pytest.fixture
def model(fitted):
    return clone(fitted)


def test_methods_agree(fitted):
    decision = decide(fitted, X_NEW)
    assert 0 < decision.accepted.mean() < 1
    predicted = fitted.predict(X_NEW)
    assert_array_equal(predicted, np.where(decision.accepted, decision.label, -1))
    assert_array_equal(fitted.score_samples(X_NEW), decision.confidence)
    assert_array_equal(fitted.accept_proba(X_NEW), decision.accept_proba)
    loss = np.where(predicted == -1, fitted.cost, predicted != y_NEW)
    if getattr(fitted, "error_cost", None):
        loss += fitted.trace(X_NEW).spend / fitted.error_cost
    weights = np.arange(len(y_NEW))
    assert fitted.score(X_NEW, y_NEW, weights) == pytest.approx(
        1 - np.average(loss, weights=weights)
    )


def test_no_marker_changes_only_predict(fitted, model):
    model.set_params(reject_label=None).fit(X, y)
    assert_array_equal(model.predict(X_NEW), decide(fitted, X_NEW).label)
    assert model.score(X_NEW, y_NEW) == fitted.score(X_NEW, y_NEW)


@settings(max_examples=15)
@given(rows=st.lists(st.integers(0, len(X_NEW) - 1), min_size=1, max_size=20))
def test_a_row_does_not_depend_on_its_batch(fitted, rows):
    assert_same_decision(decide(fitted, X_NEW[rows]), decide(fitted, X_NEW)[rows])
    assert fitted.predict(X_NEW[rows]).dtype == fitted.predict(X_NEW).dtype


def test_pickle_and_refit_give_the_same_model(fitted, model):
    for twin in pickle.loads(pickle.dumps(fitted)), model.fit(X, y):
        assert_same_decision(decide(twin, X_NEW), decide(fitted, X_NEW), atol=0)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers_are_read_by_position(fitted, model, kind):
    wrap = CONTAINERS[kind]
    model.fit(wrap(X), pd.Series(y, index=np.arange(len(y)) % 7))
    assert_same_decision(decide(model, wrap(X_NEW)), decide(fitted, X_NEW), atol=1e-6)


@pytest.mark.parametrize("kind", LABELS)
def test_the_marker_is_distinct_from_any_labels(fitted, model, kind):
    labels = LABELS[kind]
    predicted = model.fit(X, labels).predict(X)
    expected = decide(fitted, X)
    assert model.reject_label_ not in model.classes_.tolist()
    outputs = [*model.classes_.tolist(), model.reject_label_]
    assert predicted.tolist() == [outputs[k] for k in fitted.predict(X)]
    assert metrics.coverage_score(labels, predicted) == expected.accepted.mean()
    assert model.score(X, labels) == pytest.approx(fitted.score(X, y))


@pytest.mark.parametrize(
    ("kind", "marker"),
    [("text", "REVIEW"), ("text", -1), ("signs", "?"), ("bool", np.nan)],
)
def test_a_given_marker_comes_out_whole(fitted, model, kind, marker):
    predicted = model.set_params(reject_label=marker).fit(X, LABELS[kind]).predict(X)
    accepted = decide(fitted, X).accepted
    assert set(map(str, predicted[~accepted].tolist())) == {str(marker)}
    assert set(predicted[accepted].tolist()) == set(model.classes_.tolist())
    coverage = metrics.coverage_score(LABELS[kind], predicted, reject_label=marker)
    assert coverage == accepted.mean()


def test_a_marker_that_is_a_class_stops_predict_only(model):
    model.set_params(reject_label=0).fit(X, y)
    assert decide(model, X).label.shape == y.shape
    with pytest.raises(ValueError, match="reject_label=0 is also a class"):
        model.predict(X)


def test_cross_val_predict_may_recode_the_labels(model):
    model.set_params(reject_label=0)
    assert set(cross_val_predict(model, X, 2 * y - 1, cv=2)) <= {-1, 0, 1}
    for method in "predict_proba", "decision_function":
        if hasattr(model, method):
            assert len(
                cross_val_predict(model, X, 2 * y - 1, cv=2, method=method)
            ) == len(y)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_wrong_columns_are_named(model, library):
    frame = nw.from_native(CONTAINERS[library](X))
    model.fit(frame.to_native(), y)
    with pytest.raises(ValueError, match="Out of place: 'pulse', 'age'"):
        model.predict(frame.select("pulse", "age", "noise", "lab").to_native())
    with pytest.raises(ValueError, match="pulse"):
        decide(model, frame.select("age", "noise", "lab").to_native())


def test_three_classes(model):
    X3, y3 = overlapping(450, n_classes=3)
    decision = decide(model.fit(X3, y3), X3)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert set(decision.label[decision.accepted]) == {0, 1, 2}
    assert (decision.label == y3)[decision.accepted].mean() > 0.85


@pytest.mark.parametrize("n_rare", [1, 3])
@pytest.mark.filterwarnings("ignore:Every row of class 'rare'")
def test_a_rare_class_fits(model, n_rare):
    labels = np.array(["a", "b"], dtype=object)[y]
    labels[:n_rare] = "rare"
    assert {"a", "b"} <= set(model.fit(X, labels).predict(X))


def test_in_a_pipeline_in_a_search(model, routing):
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{name(model).lower()}__cost": [0.1, 0.3]}
    scoring = {
        "risk": metrics.make_rejection_scorer(cost=0.2),
        "aurc": metrics.make_rejection_scorer("aurc"),
    }
    search = GridSearchCV(
        pipeline, grid, cv=2, scoring=scoring, refit="risk", error_score="raise"
    )
    decision = decide(search.fit(X, y), X_NEW)
    assert_array_equal(search.predict(X_NEW) != -1, decision.accepted)
    assert_allclose(search.score_samples(X_NEW), decision.confidence)
    assert 0.8 < search.best_estimator_.score(X_NEW, y_NEW) <= 1


def test_inputs_are_not_modified(model):
    arguments = X.copy(), y.copy()
    for array in arguments:
        array.flags.writeable = False
    before = repr(model)
    model.fit(*arguments).score(*arguments)
    assert_array_equal(arguments[0], X)
    assert repr(model) == before


def test_a_failed_fit_changes_nothing(fitted, model):
    broken = X.copy()
    broken[:, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(broken, y)
    assert vars(model).keys() == model.get_params(deep=False).keys()
    with pytest.raises(NotFittedError):
        model.predict(X)
    old = copy.deepcopy(fitted)
    with pytest.raises(ValueError, match="NaN"):
        old.fit(broken[:, :3], y + 5)
    assert_same_decision(decide(old, X_NEW), decide(fitted, X_NEW), atol=0)


def test_a_refit_forgets_the_old_columns(model):
    model.fit(CONTAINERS["pandas"](X), y).fit(X, y)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("bad", [np.nan, -3.5, object(), "nonsense"], ids=name)
def test_every_parameter_is_checked(model, bad):
    legal = {"reject_label": (float, str), "coef0": (float,)}
    for parameter in model.get_params(deep=False):
        if isinstance(bad, legal.get(parameter, ())) and (
            parameter != "coef0" or bad == bad
        ):
            continue
        with pytest.raises((ValueError, TypeError), match=rf"\b{parameter}\b"):
            clone(model).set_params(**{parameter: bad}).fit(X, y)


def test_threads_may_predict_at_once(fitted):
    batches = [np.tile(X_NEW, (size, 1)) for size in (1, 100, 2, 100)] * 3
    with ThreadPoolExecutor(4) as pool:
        for batch, predicted in zip(
            batches, pool.map(fitted.predict, batches), strict=True
        ):
            assert_array_equal(predicted, np.resize(fitted.predict(X_NEW), len(batch)))


@settings(max_examples=4)
@given(
    names=st.lists(st.text("abc", min_size=1), min_size=2, max_size=2, unique=True),
    kind=st.sampled_from(sorted(CONTAINERS)),
)
def test_labels_may_be_renamed_in_any_container(fitted, names, kind):
    names, wrap = np.array(names), CONTAINERS[kind]
    decision = decide(clone(fitted).fit(wrap(X), names[y]), wrap(X_NEW))
    expected = decide(fitted, X_NEW)
    assert_array_equal(decision.label, names[expected.label])
    assert_array_equal(decision.accepted, expected.accepted)


def test_a_warning_points_at_the_callers_line():
    model = make_pipeline(every_rejector()[2].set_params(max_risk=1e-6))
    with pytest.warns(UserWarning, match="No threshold") as caught:
        model.fit(X, y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("odd", "message"), [(np.nan, "no label .* rows 0"), (1, "mixes text")]
)
def test_a_number_among_text_labels_does_not_become_a_class(model, odd, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, [odd, *LABELS["text"][1:].tolist()])


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "Float64"])
def test_numbers_held_as_objects_are_labels(fitted, model, dtype):
    # This is what NumPy makes of such a column before pandas 2.2.
    labels = pd.Series(y).astype(dtype).to_numpy(dtype=object)
    assert_same_decision(decide(model.fit(X, labels), X_NEW), decide(fitted, X_NEW))


@pytest.mark.parametrize(
    "wrap", [pa.array, lambda labels: pa.table({"y": labels})["y"]]
)
def test_a_gap_among_arrows_categories_is_no_label(model, wrap):
    labels = LABELS["categorical"].copy()
    labels[3] = None
    with pytest.raises(ValueError, match=r"no label .* rows 3"):
        model.fit(X, wrap(labels))
