import io
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from skreject import NoveltyDetector
from tests.helpers import run_python


def people(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, n_rows),
            "income": np.where(
                rng.random(n_rows) < 0.1, np.nan, rng.normal(50, 9, n_rows)
            ),
            "job": rng.choice(["clerk", "cook", "nurse"], n_rows),
            "branch": pd.Categorical(rng.choice([10, 20, 30], n_rows)),
            "version": 2.0,
            "name": [f"person {seed}.{k}" for k in range(n_rows)],
            "seen": pd.date_range(f"202{seed}-01-01", periods=n_rows, freq="min"),
        }
    )


NEW = people(200, seed=1)


@pytest.fixture(scope="module")
def detector():
    return NoveltyDetector().fit(people(2000))


def test_the_score_against_brute_force():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 200, 3)) * [1, 10, 100]
    own, other = (cdist(A, X, "seuclidean", V=X.var(axis=0)) for A in (X, new))
    spacing = np.sort(own)[:, 1:4].mean(axis=1)
    spacing = np.minimum(spacing, np.percentile(spacing, 99))
    nearby = spacing[np.argsort(other)[:, :3]].mean(axis=1)
    expected = np.sort(other)[:, :3].mean(axis=1) / (1 + nearby / spacing.mean())
    assert_allclose(NoveltyDetector().fit(X).score_samples(new), -expected)


@pytest.mark.parametrize(
    "fault",
    [
        {"age": 100 * NEW["age"]},
        {"age": np.nan},
        {"age": np.inf},
        {"age": "forty"},
        {"income": 1e308},
        {"job": "pilot"},
        {"job": None},
        {"job": 3},
        {"branch": 21},
        {"version": 2.1},
        {"seen": pd.NaT},
        dict.fromkeys(NEW, np.nan),
    ],
    ids=lambda fault: str(fault)[:20],
)
def test_garbage_is_flagged(detector, fault):
    assert (detector.predict(NEW.assign(**fault)) == -1).all()


def test_new_ids_dates_and_the_usual_gaps_are_ordinary(detector):
    assert (detector.predict(NEW.assign(income=np.nan)) == 1).mean() > 0.9


def test_an_empty_row_is_flagged_where_every_column_has_gaps():
    X = np.random.default_rng(0).normal(size=(600, 3))
    X[X > 0.3] = np.nan
    assert NoveltyDetector().fit(X).predict([[np.nan] * 3]) == -1


def test_a_stray_cell_in_training_does_not_blind_a_column():
    X = pd.DataFrame({"age": ["?", *range(20, 99)], "job": ["pilot"] + ["cook"] * 79})
    new = pd.DataFrame({"age": [40, 4000, 40], "job": ["cook", "cook", "diver"]})
    assert NoveltyDetector().fit(X).predict(new).tolist() == [1, -1, -1]


def test_one_wild_training_value_does_not_blind_a_column():
    X = np.random.default_rng(0).normal(5, 1, size=(1000, 2))
    X[0, 0] = 1e12
    assert NoveltyDetector().fit(X).predict([[500, 5], [5, 5]]).tolist() == [-1, 1]


DRAWS = {
    "smooth": lambda rng, n: rng.normal(size=(n, 4)),
    "heavy tails": lambda rng, n: rng.lognormal(size=(n, 3)),
    "many copies": lambda rng, n: rng.poisson([1, 2, 3, 0.5], size=(n, 4)),
    "rare categories": lambda rng, n: pd.DataFrame(
        {"x": rng.normal(size=n), "town": rng.zipf(2.2, n).astype(str)}
    ),
    "very many categories": lambda rng, n: pd.DataFrame(
        {"x": rng.normal(size=n), "town": rng.zipf(1.3, n).astype(str)}
    ),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_the_false_rate_is_the_contamination(kind):
    rng = np.random.default_rng(0)
    model = NoveltyDetector(contamination=0.03).fit(DRAWS[kind](rng, 3000))
    flagged = model.predict(DRAWS[kind](rng, 5000)) == -1
    assert flagged.mean() == pytest.approx(0.03, rel=1 / 3)


def test_more_rows_than_it_keeps(monkeypatch):
    monkeypatch.setattr("skreject.novelty._detector._MAX_CELLS", 1000)
    X, new = np.random.default_rng(0).normal(size=(2, 5000, 4))
    model = NoveltyDetector(contamination=0.03, random_state=0).fit(
        X[X[:, 0].argsort()]
    )
    assert len(pickle.dumps(model)) < 14_000
    assert (model.predict(new) == -1).mean() == pytest.approx(0.03, rel=1 / 3)


@pytest.mark.parametrize(
    "hold",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype({"job": "category", "age": object}),
        lambda frame: frame.to_numpy().tolist(),
    ],
    ids=["polars", "arrow", "nullable", "other dtypes", "list"],
)
def test_any_table_gives_the_same_scores(hold):
    old, new = (frame.drop(columns="branch") for frame in (people(300), NEW))
    expected = NoveltyDetector().fit(old).score_samples(new)
    assert_allclose(NoveltyDetector().fit(hold(old)).score_samples(hold(new)), expected)


def test_a_row_does_not_depend_on_its_batch(detector):
    rows = NEW[:20].assign(job=["pilot", None, *NEW["job"][2:20]])
    alone = [detector.score_samples(rows[k : k + 1])[0] for k in range(20)]
    assert_array_equal(alone, detector.score_samples(rows))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.eye(5), "not sparse data"),
        (["a document", "another"], "TruncatedSVD"),
        (pd.DataFrame({"text": ["a document", "another"]}), "free text.*TruncatedSVD"),
        (np.zeros((2, 4001)), "the limit is 4,000"),
    ],
)
def test_what_it_cannot_read_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        NoveltyDetector().fit(X)


@pytest.mark.parametrize("copies", [3, 5, 20, "some"])
@pytest.mark.parametrize("kind", ["smooth", "people", "rare categories"])
def test_copies_of_training_rows_leave_the_false_rate_alone(kind, copies):
    rng = np.random.default_rng(0)
    if kind == "people":
        X, new = people(1500), people(4000, seed=1)
    else:
        X, new = (pd.DataFrame(DRAWS[kind](rng, n_rows)) for n_rows in (1500, 4000))
    counts = rng.integers(1, 8, 1500) if copies == "some" else copies
    model = NoveltyDetector(contamination=0.04, random_state=0)
    model.fit(X.iloc[np.arange(1500).repeat(counts)])
    assert (model.predict(new) == -1).mean() == pytest.approx(0.04, rel=1 / 3)


def test_rows_that_recur_are_ordinary_and_what_lies_between_them_is_not():
    X = np.repeat([[0, 0], [0, 1], [1, 0]], 100, axis=0)
    new = [[0, 0], [0, 1], [1, 1], [0.5, 0]]
    assert NoveltyDetector().fit(X).predict(new).tolist() == [1, 1, -1, -1]


def with_a_question_mark(frame, column):
    frame = frame.astype({column: object})
    frame.loc[0, column] = "?"
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


@pytest.mark.parametrize("column", ["age", "income", "branch", "member"])
def test_one_odd_cell_in_a_csv_batch_is_one_odd_row(column):
    old, new = (
        frame.assign(member=frame.age > 40).drop(columns="seen")
        for frame in (people(500), NEW)
    )
    model = NoveltyDetector().fit(old)
    scores = model.score_samples(with_a_question_mark(new, column))
    assert scores[0] < model.offset_
    assert_allclose(scores[1:], model.score_samples(new)[1:])


@pytest.mark.parametrize("first_row", [0, 1], ids=["in training", "held out"])
@pytest.mark.parametrize("column", ["age", "income"])
def test_one_odd_cell_in_the_training_csv_leaves_its_column_readable(column, first_row):
    old = with_a_question_mark(people(1000)[["age", "income"]], column)
    model, new = NoveltyDetector().fit(old[first_row:]), NEW[["age", "income"]].dropna()
    assert (model.predict(new) == -1).mean() < 0.05
    assert (model.predict(new.assign(**{column: 100 * new[column]})) == -1).all()


def test_digits_that_are_kept_as_text_stay_codes_and_ids():
    old = pd.DataFrame({"zip": ["10115", "80331"] * 50, "x": np.arange(100) % 7})
    old["id"] = [f"{k:06}" for k in range(100)]
    new = pd.DataFrame({"zip": ["10115", "10116"], "x": 3, "id": "999999"})
    assert NoveltyDetector().fit(old).predict(new).tolist() == [1, -1]


def test_periods_are_dates_and_rounding_is_no_spread():
    def table(seed):
        x = np.random.default_rng(seed).random(600)
        months = pd.period_range(f"{2000 + 9 * seed}-01", periods=6, freq="M")
        return pd.DataFrame({"x": x, "month": months.repeat(100), "sum": x + 0.7 - x})

    assert table(0)["sum"].nunique() > 1
    model = NoveltyDetector().fit(table(0))
    assert (model.predict(table(1).astype({"sum": "f4"})) == -1).mean() < 0.04
    assert (model.predict(table(1).assign(sum=0.71)) == -1).all()


FORK = """
import multiprocessing, numpy as np
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from skreject import NoveltyDetector
X, before = np.random.default_rng(0).normal(size=(3000, 20)), threadpool_info()
model = NoveltyDetector().fit(X)
child = multiprocessing.get_context("fork").Process(target=model.predict, args=[X])
child.daemon = True
child.start()
child.join(60)
assert child.exitcode == 0
with ThreadPoolExecutor(4) as pool:
    list(pool.map(model.predict, np.split(X, 100)))
assert threadpool_info() == before
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is safe only on Linux.")
def test_it_predicts_after_a_fork_and_from_threads():
    run_python(FORK, env={"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"})


def test_copies_in_a_small_table_count_once_too():
    X, new = np.split(np.random.default_rng(0).normal(size=(1000, 3)), [40])
    assert (NoveltyDetector().fit(np.tile(X, (5, 1))).predict(new) == -1).mean() < 0.1


def test_nor_does_a_row_whose_neighbours_are_tied_depend_on_its_batch():
    X = np.random.default_rng(0).integers(6, size=(150, 3))
    model = NoveltyDetector().fit(X[:90])
    alone = [model.score_samples(row[None])[0] for row in X]
    assert_array_equal(alone, model.score_samples(X))
