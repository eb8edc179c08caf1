"""Fees, text, failed and held results, and a lab that answers later."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import (
    CachedOracle,
    ExploratoryLearner,
    PurchaseError,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.explore.helpers import (
    DIAGNOSES,
    FEES,
    IMPUTING,
    PRICES,
    TABLE,
    VISITS,
    TableLab,
    fill_orders,
    table_buyer,
)
from tests.helpers import assert_same_decision

pytestmark = pytest.mark.filterwarnings(
    "ignore:There is one layer", "ignore:budget_ratio", "ignore:Next to every row"
)
y = DIAGNOSES
FAILS = np.arange(700) % 9 == 4


def failing(mark=np.nan):
    table = TABLE.astype(dict.fromkeys(PRICES, object))
    table.loc[FAILS, list(PRICES)] = mark
    return table


@settings(max_examples=25)
@given(
    held=st.dictionaries(st.sampled_from(list(PRICES)), st.floats(0, 1)),
    options=st.fixed_dictionaries(
        {
            "budget_ratio": st.floats(0.02, 1),
            "strategy": st.sampled_from(["median_elimination", "uniform"]),
            "selection": st.sampled_from(["cv", "train"]),
            "max_layers": st.integers(2, 4),
            "error_cost": st.sampled_from([None, 100, 1000]),
            "on_missing": st.sampled_from(["pass", "reject"]),
        }
    ),
    stored=st.booleans(),
)
def test_the_books_balance(tmp_path_factory, held, options, stored):
    if options["error_cost"]:
        options["selection"] = "cv"
    lab, rng = TableLab(failing()), np.random.default_rng(0)
    holds = {name: rng.random(700) < share for name, share in held.items()}
    X = VISITS.assign(**{name: TABLE[name].where(holds[name]) for name in holds})
    store = CachedOracle(lab, tmp_path_factory.mktemp("store") / "lab.db", PRICES)
    rows = np.arange(260) % 200
    model = table_buyer(store if stored else lab, fees=FEES, **options)
    model.fit(X.iloc[rows], y[rows])
    assert lab.bill(FEES) == pytest.approx(model.spent_)
    assert model.history_["spend"].sum() == pytest.approx(model.spent_)
    assert model.spent_ <= model.budget_
    model.predict(X[600:])
    assert len(set(lab.sold)) == len(lab.sold)
    assert not [(name, i) for name, i in lab.sold if name in holds and holds[name][i]]
    assert store.spent == pytest.approx(stored * lab.bill(FEES))
    owed = lab.bill(FEES) - model.spent_
    assert model.trace(X[600:]).spend.sum() == pytest.approx(owed)


def test_held_results_are_used_first():
    lab, holds = TableLab(), np.arange(700) % 2 == 0
    X = VISITS.assign(strong=TABLE.strong.where(holds))
    model = table_buyer(
        lab, candidates=["strong"], prices={"strong": 3}, budget=30
    ).fit(X, y)
    assert model.selected_ == ["strong"]
    assert model.history_["rows"].max() > 300
    assert len(lab.sold) <= 10


@pytest.mark.parametrize("mark", [np.nan, None, "haemolysed", "", np.inf])
def test_a_failed_result_stops_only_its_own_row(mark):
    model = table_buyer(TableLab(), on_missing="reject").fit(VISITS, y)
    buys, expected = model.trace(VISITS).layer > 0, model.predict(VISITS)
    assert (buys & FAILS & (expected != -1)).any()
    model.set_params(oracle=TableLab(failing(mark)))
    assert_array_equal(model.predict(VISITS), np.where(buys & FAILS, -1, expected))
    with pytest.raises(PurchaseError, match="on_missing"):
        model.set_params(on_missing="raise").predict(VISITS)


def test_a_failed_result_reaches_the_layer_as_nan():
    model = table_buyer(TableLab(failing("haemolysed")), on_missing="pass").fit(
        VISITS, y
    )
    rows = (model.trace(VISITS).layer > 0) & FAILS
    inputs = TABLE.loc[rows, ["seen"]].assign(**{model.selected_[0]: np.nan})
    assert_array_equal(model.predict(VISITS)[rows], model.layers_[1].predict(inputs))
    with pytest.raises(ValueError, match="must take the added columns and their NaN"):
        model.set_params(estimator__estimator=IMPUTING[-1]).fit(VISITS, y)


def test_the_default_layer_takes_failed_results():
    model = table_buyer(TableLab(failing()), on_missing="pass", estimator=None)
    assert model.fit(VISITS[:250], y[:250]).selected_ == ["strong"]
    assert model.score(VISITS[250:], y[250:]) > 0.88


def test_a_failed_result_is_paid_for_once_and_can_be_mended(tmp_path):
    lab = TableLab(failing())
    store = CachedOracle(lab, tmp_path / "lab.db", PRICES)
    model = table_buyer(store, on_missing="reject").fit(VISITS, y)
    spent, before = store.spent, model.predict(VISITS)
    assert store.spent == spent == lab.bill({})
    store.add("strong", TABLE.id[FAILS], TABLE.strong[FAILS])
    assert (model.predict(VISITS) == -1).sum() < (before == -1).sum() - 10
    assert store.spent == spent


def read_words(X):
    """Turn the text column of any frame into numbers, and note its type."""
    frame = nw.from_native(X)
    words = frame["culture"] if "culture" in frame.columns else None
    if words is None:
        return frame.to_numpy()
    read_words.dtype = words.dtype
    grades = [{"clear": -1, "growth": 1}.get(word, 0) for word in words.to_list()]
    return np.column_stack([frame["seen"].to_numpy(), grades])


@pytest.mark.parametrize("source", ["in X", "oracle", "store"])
@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.from_pandas, pa.table])
def test_text_results_reach_the_layer_as_they_were_given(wrap, dtype, source, tmp_path):
    words = pd.Series(np.where(TABLE.strong > 0, "growth", "clear")).mask(
        FAILS, "failed"
    )
    table = VISITS.assign(culture=words.astype(dtype))
    layer = make_pipeline(FunctionTransformer(read_words), IMPUTING[-1])
    model = table_buyer(None, candidates=["culture"], prices=None, on_missing="pass")
    coded = table.assign(culture=words.map({"clear": -1, "growth": 1}).fillna(0))
    expected = decide(clone(model).fit(coded, y), coded)
    model.set_params(estimator=RejectOptionClassifier(layer, calibration=None))
    if source != "in X":
        lab, table = TableLab(table), VISITS
        store = CachedOracle(lab, tmp_path / "lab.db")
        model.set_params(oracle=store if source == "store" else lab)
    assert model.fit(wrap(table), y).selected_ == ["culture"]
    assert_same_decision(decide(model, wrap(table)), expected)
    assert (read_words.dtype == nw.Categorical) == (dtype == "category")


def test_text_for_a_layer_that_takes_none_is_explained():
    table = TABLE.assign(fair=np.where(TABLE.fair > 0, "high", "low"))
    with pytest.raises(PurchaseError, match=r"'fair'.* are text.* encodes the text"):
        table_buyer(TableLab(table)).fit(VISITS, y)


@pytest.mark.parametrize("error_cost", [None, 100])
def test_a_late_lab_gets_one_sheet_a_round_and_gives_the_same_model(
    error_cost, tmp_path
):
    params = {"fees": FEES, "budget_ratio": 0.5, "on_missing": "reject"}
    prompt, lab = TableLab(failing()), TableLab(failing())
    expected = table_buyer(prompt, error_cost=error_cost, **params).fit(
        VISITS[:500], y[:500]
    )
    store = CachedOracle(None, tmp_path / "lab.db", PRICES)
    model = table_buyer(store, error_cost=error_cost, **params)
    _, sheets = fill_orders(store, lab, lambda: model.fit(VISITS[:500], y[:500]))
    history = model.history_
    assert len(sheets) == len(set(history["round"][history["spend"] > 0])) > 1
    assert set(sheets[0]) == set(PRICES)
    assert sorted(lab.sold) == sorted(prompt.sold)
    assert store.spent == model.spent_ == pytest.approx(lab.bill(FEES))

    decision, sheets = fill_orders(store, lab, lambda: decide(model, VISITS[500:]))
    assert_same_decision(decision, decide(expected, VISITS[500:]))
    ((ids,),) = (sheet.values() for sheet in sheets)
    assert_array_equal(ids, VISITS.id[500:][model.trace(VISITS[500:]).layer > 0])


def test_a_sheet_beyond_max_spend_is_not_issued(tmp_path):
    store = CachedOracle(None, tmp_path / "lab.db", PRICES, max_spend=50)
    with pytest.raises(PurchaseError, match="max_spend=50") as caught:
        table_buyer(store).fit(VISITS, y)
    assert not caught.value.orders


def test_add_never_changes_a_result(tmp_path):
    store = CachedOracle(None, tmp_path / "lab.db", {"tsh": 20})
    for _ in range(2):
        store.add("tsh", [1, 2], [0.5, 4.0])
    with pytest.raises(PurchaseError, match="ids 2, already has other results"):
        store.add("tsh", [3, 2], [1.0, 4.5])
    with pytest.raises(PurchaseError, match="add was given"):
        store.add("tsh", [3, 4], [1.0])
    assert (store("tsh", [2, 1]).tolist(), store.spent) == ([[4.0], [0.5]], 40)


@pytest.mark.parametrize(
    ("fees", "message"),
    [
        ({"draw": 2.1}, "a dict such as"),
        ({"draw": (2.1, "fair")}, "a dict such as"),
        ({"draw": (-1, ["fair"])}, r"fees\['draw'\]"),
        ({"draw": (2.1, ["fiar"])}, "lists 'fiar', but the candidates are"),
    ],
)
def test_bad_fees_are_named(fees, message):
    with pytest.raises((ValueError, TypeError), match=message):
        table_buyer(TableLab(), fees=fees).fit(VISITS, y)


def test_after_fit_a_gap_is_a_test_that_was_never_ordered():
    complete = TABLE[["seen", "strong"]]
    model = ExploratoryLearner(
        RejectOptionClassifier(IMPUTING, cost=0.1),
        candidates=["strong"],
        prices=pd.Series({"strong": 3}),
        budget_ratio=1,
        on_missing="pass",
    ).fit(complete, y)
    assert model.budget_ == 3 * len(y)
    failed = decide(model, complete.assign(strong="failed"))
    assert_same_decision(decide(model, complete.assign(strong=np.inf)), failed)
    unordered = complete.assign(strong=np.nan)
    needs = model.required_features(unordered) == "strong"
    as_text = complete.assign(strong="nan")
    assert_array_equal(model.required_features(as_text) == "strong", needs)
    assert_array_equal(
        model.predict(unordered[~needs]), model.predict(complete)[~needs]
    )
    with pytest.raises(PurchaseError, match=r'Rows 0 need .* write "failed"'):
        model.predict(unordered[needs][:1])


@pytest.mark.parametrize("on_missing", ["pass", "reject"])
def test_a_guarantee_is_not_certified_on_tests_that_were_never_ordered(on_missing):
    complete = TABLE[["seen", "strong"]]
    inner = table_buyer(None, candidates=["strong"], prices=None, id_column=None)
    inner.set_params(on_missing=on_missing).fit(complete, y)
    model = RiskThresholdWrapper(FrozenEstimator(inner), max_risk=0.2, random_state=0)
    with pytest.raises(ValueError, match=r'required_features.* "failed"'):
        model.fit(complete.assign(strong=complete.strong.mask(FAILS)), y)
    # No test failed among these rows, so the certificate does not cover a failure.
    assert model.fit(complete, y).certified_
    failed = complete.assign(strong="failed")
    assert_array_equal(
        decide(model, failed).reason == "veto", inner.trace(failed).layer
    )


@pytest.mark.parametrize("dtype", [object, "category"])
def test_failed_is_no_result_among_words_either(dtype):
    words = pd.Series(np.where(TABLE.strong > 0, "growth", "clear"))
    table = VISITS.assign(culture=words.mask(FAILS, "failed").astype(dtype))
    layer = make_pipeline(FunctionTransformer(read_words), IMPUTING[-1])
    model = table_buyer(None, candidates=["culture"], prices=None)
    model.set_params(estimator=RejectOptionClassifier(layer, calibration=None))
    with pytest.raises(PurchaseError, match='"failed" another name'):
        model.fit(table, y)
    model.set_params(on_missing="reject").fit(table, y)
    is_lost = FAILS & (model.trace(table).layer == 1)
    assert is_lost.any()
    assert_array_equal(decide(model, table).reason == "veto", is_lost)
    assert set(decide(model, table).detail[is_lost]) == {"culture: the result failed"}
    unordered = table[is_lost].assign(culture=table.culture.mask(is_lost))
    assert set(decide(model, unordered).detail) == {"culture: missing"}
