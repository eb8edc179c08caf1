"""Each id gets its own result, however a laboratory writes its answer."""

import io
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import CachedOracle, PurchaseError, decide
from skreject.purchases._database import Database
from tests.explore.helpers import (
    DIAGNOSES,
    FEES,
    PRICES,
    TABLE,
    VISITS,
    TableLab,
    table_buyer,
)
from tests.helpers import assert_same_decision

pytestmark = pytest.mark.filterwarnings("ignore:There is one layer")
# The seed of the patients would give their labels.
DRAW = np.random.default_rng(1).random(700)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lab.db"


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


#: Each takes a frame of the ordered ids in their order, and the same rows shuffled.
FORMS = {
    "array": lambda own, _: own.tsh.to_numpy(),
    "list": lambda own, _: own.tsh.tolist(),
    "polars": lambda own, _: pl.DataFrame({"tsh": own.tsh.to_numpy()}),
    "arrow": lambda own, _: pa.table({"tsh": own.tsh.to_numpy()}),
    "masked": lambda own, _: np.ma.array(own.tsh.fillna(-9), mask=own.tsh.isna()),
    "masked rows": lambda own, _: list(
        np.ma.array(own[["tsh"]].fillna(-9), mask=own[["tsh"]].isna())
    ),
    "shuffled": lambda _, mixed: mixed.set_index("id"),
    "sorted": lambda _, mixed: mixed.sort_values("id").set_index("id").tsh,
    "nullable": lambda _, mixed: mixed.convert_dtypes().set_index("id"),
    "text ids": lambda _, mixed: mixed.astype({"id": str}).set_index("id"),
    "csv": lambda _, mixed: through_csv(
        mixed.astype({"tsh": object}).fillna("haemolysed")
    ).set_index("id"),
}


@given(
    ids=st.sampled_from([range(12), range(1, 13), range(500, 512)]).flatmap(
        st.permutations
    ),
    batches=st.lists(
        st.tuples(
            st.lists(st.integers(0, 11), min_size=1, unique=True) | st.just(range(12)),
            st.sampled_from(list(FORMS)),
            st.booleans(),
        ),
        min_size=1,
        max_size=4,
    ),
    failed=st.sets(st.integers(0, 11), max_size=3),
    seed=st.integers(0, 9),
)
def test_each_id_gets_its_own_value_and_the_bill_is_counted(
    tmp_path_factory, ids, batches, failed, seed
):
    truth = pd.Series(np.array(ids) / 8 + 0.25, index=ids, name="tsh")
    truth.iloc[list(failed)] = np.nan
    billed = []

    def lab(_, ordered):
        billed.extend(ordered.tolist())
        own = truth.loc[ordered].rename_axis("id").reset_index()
        return FORMS[form](own, own.sample(frac=1, random_state=seed))

    store = CachedOracle(lab, tmp_path_factory.mktemp("lab") / "db", {"tsh": 0.1})
    for places, form, is_late in [*batches, (range(12), "shuffled", True)]:  # noqa: B007
        batch = np.array(ids)[list(places)]
        if not is_late:
            # A prompt answer's failures are not paid for, and have tests of their own.
            store("tsh", batch[truth.loc[batch].notna()])
        elif (new := batch[~np.isin(batch, billed)]).size:
            store.add("tsh", new, lab("tsh", new))
    assert_array_equal(store("tsh", ids)[:, 0], truth)
    assert sorted(billed) == sorted(ids)
    assert store.spent == 1.2


@pytest.mark.parametrize("share", [0.01, 0.6])
@pytest.mark.parametrize("source", ["in X", "oracle", "store"])
def test_a_word_in_a_csv_file_is_one_failed_result(source, share, path):
    fails = share > DRAW
    clean = TABLE.assign(strong=TABLE.strong.round(4).mask(fails, np.inf))
    csv = through_csv(clean.astype({"strong": object}).replace(np.inf, "haemolysed"))
    assert isinstance(csv.strong[1], str)
    decisions = []
    for table in clean, csv:
        model = table_buyer(None, candidates=["strong"], prices=None, on_missing="pass")
        X = table[["id", "seen", "strong"]]
        if source != "in X":
            store = CachedOracle(TableLab(table), f"{path}{len(decisions)}")
            model.set_params(oracle=store if source == "store" else TableLab(table))
            X = VISITS
        assert model.fit(X, DIAGNOSES).selected_ == ["strong"]
        decisions.append(decide(model, X))
    assert_same_decision(*decisions)


def test_numbers_in_a_column_of_words_are_refused():
    grades = np.array(["negative", "trace", "2"])[np.arange(700) % 3]
    model = table_buyer(
        TableLab(TABLE.assign(fair=grades)), candidates=["fair"], prices=None
    )
    layer = make_pipeline(FunctionTransformer(seen_only), GaussianNB())
    model.set_params(estimator__estimator=layer)
    with pytest.raises(
        PurchaseError, match=r"'fair' is mostly text.* categorical dtype"
    ):
        model.fit(VISITS, DIAGNOSES)


def seen_only(X):
    return X[["seen"]]


def test_a_retest_replaces_a_word_whatever_the_other_ids_hold(path):
    store = CachedOracle(None, path)
    for _ in range(2):
        store.add("k", [1, 2, 3], ["haemolysed"] * 3)
        store.add("k", [1, 4], [2.5, "3.5"])
    assert store("k", [1, 4]).tolist() == [[2.5], [3.5]]
    store.add("k", [4], [3.5])
    with pytest.raises(PurchaseError, match="ids 4, already has other results"):
        store.add("k", [4], ["3.6"])


def test_words_that_are_added_later_spoil_no_number(path):
    store, good = CachedOracle(None, path), np.arange(2000, 2200)
    store.add("k", good, good / 8)
    store.add("k", range(1000, 1150), [f"lost on day {k}" for k in range(150)])
    assert_array_equal(store("k", good[:3])[:, 0], good[:3] / 8)


def test_a_declared_category_is_no_number_and_no_failure(path):
    store = CachedOracle(None, path)
    store.add("protein", [1, 2, 3], pd.Series(["1", "2", "3+"], dtype="category"))
    assert store("protein", [1, 3]).tolist() == [["1"], ["3+"]]
    with pytest.raises(PurchaseError, match="ids 3, already"):
        store.add("protein", [3], [4.0])


@pytest.mark.parametrize("fault", ["lacks it", "has it twice"])
def test_an_answer_with_one_bad_id_is_stored_and_counted(path, fault):
    ordered = []

    def lab(_, ids):
        ordered.extend(ids)
        rows = ids[ids != 107] if fault == "lacks it" else np.append(ids, 107)
        return pd.Series(rows / 8, index=pd.Index(rows, name="id"))

    store, ids = CachedOracle(lab, path, max_spend=150), np.arange(100, 200)
    for _ in range(3):
        with pytest.raises(PurchaseError, match=r"ids 107\. The other results are st"):
            store("tsh", ids)
    assert (store.spent, len(ordered)) == (99, 102)
    assert_array_equal(store("tsh", ids[8:])[:, 0], ids[8:] / 8)


@pytest.mark.parametrize("on_missing", ["pass", "reject"])
def test_gaps_that_go_with_the_label_are_refused(on_missing):
    model = table_buyer(None, candidates=["strong"], prices=None, on_missing=on_missing)
    model.fit(VISITS.assign(strong=TABLE.strong.where(DRAW < 0.5)), DIAGNOSES)
    records = VISITS.assign(
        strong=TABLE.strong.where(np.where(DIAGNOSES, 0.8, 0.1) > DRAW)
    )
    with pytest.raises(PurchaseError, match=r"go with the label.* Give an oracle"):
        model.fit(records, DIAGNOSES)
    model.fit(records.astype({"strong": object}).fillna("failed"), DIAGNOSES)
    model.set_params(oracle=TableLab()).fit(records, DIAGNOSES)


@pytest.mark.parametrize("short_by", [0, 0.1])
def test_a_cap_counts_fees(path, short_by):
    free = TableLab()
    table_buyer(free, fees=FEES).fit(VISITS, DIAGNOSES)
    lab, cap = TableLab(), round(free.bill(FEES) - short_by, 6)
    assert free.bill({}) < cap
    with suppress(PurchaseError):
        table_buyer(CachedOracle(lab, path, PRICES, cap), fees=FEES).fit(
            VISITS, DIAGNOSES
        )
    assert (lab.sold == free.sold) == (not short_by)
    assert lab.bill(FEES) <= cap + 1e-9


def test_a_cap_counts_the_fees_of_the_order_itself(path):
    model = table_buyer(None, candidates=["strong"], prices={"strong": 1}, budget=330)
    lab = TableLab()
    model.set_params(
        fees={"draw": (10, ["strong"])}, oracle=CachedOracle(lab, path, max_spend=50)
    )
    with pytest.raises(PurchaseError, match="max_spend=50"):
        model.fit(VISITS, DIAGNOSES)
    assert not lab.sold


def test_a_cap_is_checked_again_under_the_lock(path, monkeypatch):
    lab, transaction = TableLab(), Database.transaction
    store = CachedOracle(lab, path, max_spend=5)
    store("strong", [0])

    def after_a_rival(db):
        monkeypatch.setattr(Database, "transaction", transaction)
        store("strong", [1, 2, 3])
        return transaction(db)

    monkeypatch.setattr(Database, "transaction", after_a_rival)
    with pytest.raises(PurchaseError, match="4 of max_spend=5 is spent"):
        store("strong", [4, 5, 6])
    assert store.spent == len(lab.sold) == 4


def test_a_purchase_under_a_cap_does_not_read_the_whole_store(tmp_path, monkeypatch):
    connect, steps = sqlite3.connect, []

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 10)
        return db

    work = []
    monkeypatch.setattr(sqlite3, "connect", counting)
    for n_rows in 300, 6000:
        store = CachedOracle(lambda _, ids: ids, tmp_path / f"{n_rows}", max_spend=1e6)
        store("a", range(n_rows))
        steps.clear()
        store("a", [-1])
        work.append(len(steps))
    assert work[1] < 1.2 * work[0]


def test_the_total_follows_edits_by_other_programs(path):
    store = CachedOracle(lambda _, ids: ids, path, {"a": 0.1, "b": 1 / 3})
    store("a", range(5))
    store("b", range(3))
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM purchases WHERE candidate = '\"a\"' AND id < '2'")
        db.execute(
            "UPDATE purchases SET price = 2 WHERE candidate = '\"b\"' AND id = '0'"
        )
        db.execute("INSERT OR IGNORE INTO fees VALUES ('\"draw\"', '1', 0.1)")
    assert store.spent == pytest.approx(0.3 + 2 + 2 / 3 + 0.1, rel=1e-15)


def test_a_nameless_answer_that_lacks_an_id_is_stored_too(path):
    store = CachedOracle(
        lambda _, ids: pd.Series({k: k / 8 for k in ids if k != 7}), path
    )
    with pytest.raises(PurchaseError, match=r"ids 7\. The other results are stored"):
        store("tsh", np.random.default_rng(0).permutation(100))
    assert (store.spent, store("tsh", [8])) == (99, 1)


def test_a_table_with_further_ids_is_read_for_those_that_were_ordered(path):
    store = CachedOracle(lambda name, _: TABLE.set_index("id")[name], path)
    assert_array_equal(store("fair", [9, 4])[:, 0], TABLE.fair[[9, 4]])
    assert store.spent == 2


def test_a_counter_under_another_name_than_the_ids_misleads_nobody():
    def lab(name, ids):
        return pd.Series(TABLE[name][ids].to_numpy()).rename_axis("row")

    model = table_buyer(lab, candidates=["strong"], prices=None, budget_ratio=1)
    model.set_params(strategy="uniform", error_cost=None)
    found = decide(model.fit(VISITS, DIAGNOSES).set_params(oracle=TableLab()), VISITS)
    assert_same_decision(found, decide(model.fit(VISITS, DIAGNOSES), VISITS))


def test_grades_stay_text_and_values_that_are_no_numbers_are_refused(path):
    store = CachedOracle(lambda _, ids: np.array(["0", "1", "2", "3+"])[ids % 4], path)
    assert store("protein", np.arange(8))[:4, 0].tolist() == ["0", "1", "2", "3+"]
    capped = TABLE.strong.round(2).astype(str).mask(TABLE.strong > 2, ">2")
    model = table_buyer(TableLab(TABLE.assign(strong=capped)), on_missing="pass")
    with pytest.raises(PurchaseError, match="has results such as '>2'"):
        model.fit(VISITS, DIAGNOSES)
