"""What is bought, and what happens when buying fails."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skreject import CachedOracle, PurchaseError, decide
from tests.explore.helpers import DATA, WITH_IDS, X_NEW, Lab, X, buyer, learner, y
from tests.helpers import as_loaded_from_0_1, assert_same_decision

pytestmark = pytest.mark.filterwarnings(
    "ignore:There is one layer", "ignore:budget_ratio", "ignore:Next to every row"
)
NAMES = list(DATA.candidates)


@settings(max_examples=30)
@given(
    prices=st.dictionaries(
        st.sampled_from(NAMES[4:]), st.sampled_from([0.1, 1, 2.7, 30]), min_size=1
    ),
    ratio=st.floats(0.02, 1),
    options=st.fixed_dictionaries(
        {
            "strategy": st.sampled_from(["median_elimination", "uniform"]),
            "selection": st.sampled_from(["cv", "train"]),
            "max_layers": st.integers(2, 4),
        }
    ),
    repeats=st.booleans(),
)
def test_the_books_balance(prices, ratio, options, repeats):
    rows = np.arange(300) % (200 if repeats else 300)
    lab = Lab()
    model = buyer(
        lab, candidates=list(prices), prices=prices, budget_ratio=ratio, **options
    )
    model.fit(WITH_IDS[rows], y[rows])
    assert len(set(lab.sold)) == len(lab.sold)
    assert sum(prices[name] for name, _ in lab.sold) == pytest.approx(model.spent_)
    assert model.history_["spend"].sum() == pytest.approx(model.spent_)
    assert (
        model.spent_
        <= model.budget_
        == pytest.approx(ratio * 300 * sum(prices.values()))
    )

    new = WITH_IDS[600:700]
    layer = model.trace(new).layer
    lab.sold.clear()
    model.predict(new)
    owed = [
        (n, 600 + row)
        for depth, n in enumerate(model.selected_)
        for row in np.flatnonzero(layer > depth)
    ]
    assert lab.sold == owed


@pytest.mark.parametrize("rubbish", [np.nan, 1e30, "n/a"])
@pytest.mark.parametrize(
    "params",
    [
        {"estimator": None, "budget": 900, "random_state": 1},
        {"selection": "train", "strategy": "uniform"},
        {"selection": "train", "max_layers": 3},
    ],
    ids=["default", "uniform", "paper"],
)
def test_unpaid_cells_are_never_read(rubbish, params):
    lab = Lab()
    bought = buyer(lab, **params).fit(WITH_IDS[:300], y[:300])
    spoiled = X[:300].astype(type(rubbish) if isinstance(rubbish, float) else object)
    spoiled[:, 2:] = rubbish
    for name, row in lab.sold:
        spoiled[row, DATA.candidates[name]] = X[row, DATA.candidates[name]]
    model = learner(**params).fit(spoiled, y[:300])
    assert model.selected_ == bought.selected_ != []
    assert_same_decision(decide(model, X_NEW), decide(bought, WITH_IDS[600:]))


def test_without_a_seed_an_oracle_is_asked_for_the_same_cells():
    labs = Lab(), Lab()
    for lab in labs:
        buyer(lab, random_state=None).fit(WITH_IDS[:600], y)
    assert labs[0].sold == labs[1].sold


def test_a_model_fitted_with_an_oracle_can_be_served_without():
    frame = pd.DataFrame(DATA.data[:, :2], columns=["x1", "x2"]).assign(
        id=[f"p{i}" for i in range(1600)]
    )
    lab = Lab()

    def panel(name, ids):
        rows = np.array([int(id_[1:]) for id_ in ids])
        return np.hstack([lab("angle_80", rows), lab("angle_90", rows)])

    model = learner(
        oracle=panel,
        id_column="id",
        candidates={"panel": ["a", "b"]},
        selection="train",
    )
    new = frame[600:].reset_index(drop=True)
    expected = model.fit(frame[:600], y).predict(new)
    lab.sold.clear()
    needed = model.required_features(new) == "panel"
    assert not lab.sold
    with pytest.raises(PurchaseError, match="need candidate 'panel'"):
        model.set_params(oracle=None).predict(new)
    new.loc[needed, ["a", "b"]] = X_NEW[needed, -2:]
    assert_array_equal(model.predict(new), expected)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda ids: 1 / 0, "failed .*ZeroDivisionError"),
        (lambda ids: ids[1:], "returned shape"),
        (lambda ids: np.ones((len(ids), 2)), "returned shape"),
        (lambda ids: None, "returned shape"),
        (lambda ids: ids * np.nan, "NaN"),
        (lambda ids: ["high"] * len(ids), "text"),
    ],
)
def test_a_bad_answer_names_the_candidate_and_the_ids(answer, message):
    with pytest.raises(PurchaseError, match=message) as error:
        buyer(lambda name, ids: answer(ids)).fit(WITH_IDS[:600], y)
    assert error.match(r"candidate 'angle_10', ids \d+, \d+")


def test_answers_labelled_by_id_in_another_order_are_not_misread():
    def sorting_lab(name, ids):
        return pd.Series(Lab()(name, ids)[:, 0], index=ids).sort_index()

    models = [
        buyer(oracle, selection="train").fit(WITH_IDS[:600], y)
        for oracle in (Lab(), sorting_lab)
    ]
    assert_array_equal(models[0].history_["risk"], models[1].history_["risk"])


@pytest.mark.parametrize("bad", [np.nan, 0.5, 2.0**60])
def test_ids_that_could_fetch_another_row_are_refused(bad):
    rows = WITH_IDS[:600].copy()
    rows[3, 0] = bad
    with pytest.raises(ValueError, match="id in row 3"):
        buyer(Lab()).fit(rows, y)


def panel(name, ids):
    return DATA.data[ids][:, -2:]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("columns", [["c", "d"], [7, 8]])
def test_an_answers_columns_are_aligned_by_name(columns, library, stored, tmp_path):
    def backwards(name, ids):
        return library({str(columns[k]): panel(name, ids)[:, k] for k in (1, 0)})

    settings = {"candidates": {"panel": columns}, "selection": "train"}
    model = buyer(panel, **settings).fit(WITH_IDS[:600], y)
    expected = decide(model, WITH_IDS[600:])
    oracle = CachedOracle(backwards, tmp_path / "db") if stored else backwards
    assert_same_decision(
        decide(model.set_params(oracle=oracle), WITH_IDS[600:]), expected
    )


@pytest.mark.parametrize("given", [["d", "x"], ["x", "y"], ["c", "c"]])
def test_columns_that_disagree_are_refused(given):
    model = buyer(
        lambda *order: pd.DataFrame(panel(*order), columns=given),
        candidates={"panel": ["c", "d"]},
    )
    with pytest.raises(PurchaseError, match="but 'c', 'd' are expected"):
        model.fit(WITH_IDS[:600], y)


def named_backwards(name, ids):
    return pd.DataFrame(panel(name, ids)[:, ::-1], columns=["d", "c"])


PANEL = {"candidates": {"panel": ["c", "d"]}, "selection": "train"}


@pytest.mark.parametrize("before", [False, True])
def test_a_store_keeps_one_order_of_columns_whoever_buys(before, tmp_path):
    expected = decide(buyer(panel, **PANEL).fit(WITH_IDS[:600], y), WITH_IDS[600:])
    store = CachedOracle(named_backwards, tmp_path / "db")
    if before:
        store("panel", range(300))
    model = buyer(store, **PANEL).fit(WITH_IDS[:600], y)
    store("panel", range(600, 1000))
    assert_same_decision(decide(model, WITH_IDS[600:]), expected)


def test_values_that_were_stored_without_names_keep_their_order(tmp_path):
    def backwards(name, ids):
        return panel(name, ids)[:, ::-1]

    store = CachedOracle(backwards, tmp_path / "db")
    store("panel", range(600))
    model = buyer(CachedOracle(named_backwards, tmp_path / "db"), **PANEL)
    model.fit(WITH_IDS[:600], y)
    with pytest.raises(PurchaseError, match="without its column names"):
        model.predict(WITH_IDS[600:])
    assert store.spent > 600
    ids = np.arange(1600)
    assert_array_equal(store("panel", ids), backwards("panel", ids))


def test_a_model_of_version_0_1_still_reads_columns_by_position():
    model = buyer(lambda *order: named_backwards(*order).to_numpy(), **PANEL)
    expected = decide(model.fit(WITH_IDS[:600], y), WITH_IDS[600:])
    model._layout = as_loaded_from_0_1(model._layout, lacking="aligns_by_name")
    model.set_params(oracle=named_backwards)
    assert_same_decision(decide(model, WITH_IDS[600:]), expected)


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_other_frames_are_served_in_steps_as_pandas_is(library):
    columns = dict(zip(["id", "x1", "x2"], WITH_IDS.T, strict=True))
    served = []
    for make in pd.DataFrame, library:
        model = learner(oracle=panel, id_column="id", **PANEL)
        model.fit(make({k: v[:600] for k, v in columns.items()}), y)
        assert model.layers_[1].n_features_in_ == 4
        new = {k: v[600:] for k, v in columns.items()}
        needed = model.required_features(make(new)) == "panel"
        bought = np.where(needed[:, None], X_NEW[:, -2:], np.nan)
        request = make({"d": bought[:, 1], **new, "c": bought[:, 0]})
        served.append(decide(model.set_params(oracle=None), request))
        assert 0 < needed.mean() < 1
    assert_same_decision(*served)


def test_a_gap_among_arrows_categories_is_no_id_and_no_value():
    numbers = pd.Categorical([None, *range(1, 600)])
    table = pa.table({"id": numbers, "x1": X[:, 0], "x2": X[:, 1]})
    with pytest.raises(ValueError, match="id in row 0"):
        learner(oracle=Lab(), id_column="id").fit(table, y)
    with pytest.raises(PurchaseError, match="Rows 0 need candidate 'id'"):
        learner(candidates=["id"], budget=600).fit(table, y)
