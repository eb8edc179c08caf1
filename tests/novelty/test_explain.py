"""The detector says which cells make a row strange."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skreject import NoveltyDetector


def people(n_rows, seed):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 10, n_rows)
    return pd.DataFrame(
        {
            "height": height,
            "span": height + rng.normal(0, 1, n_rows),
            "income": rng.normal(50, 5, n_rows),
            "ward": rng.choice(["a", "b"], n_rows),
            "version": 3.0,
            "left": np.where(rng.random(n_rows) < 0.3, np.nan, 1.0),
            "day": pd.Timestamp("2024-01-01"),
        }
    ).assign(right=lambda X: np.where(X.left.isna(), 1.0, np.nan))


X = people(2000, 0)
DETECTOR = NoveltyDetector().fit(X)
USUAL = X[:1].assign(height=170.0, span=170.0, income=50.0, left=1.0, right=np.nan)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ""),
        ({"income": 500}, "income: unusually high"),
        ({"income": -1e300}, "income: unusually low"),
        ({"income": 500, "span": -1100}, "span: unusually low; income: unusually high"),
        ({"height": 155, "span": 184}, "height: unusually low; span: unusually high"),
        ({"income": np.nan}, "income: missing"),
        ({"income": np.inf}, "income: infinite"),
        ({"income": "n/a"}, "income: 'n/a' is not a number"),
        ({"version": 4}, "version: changed from a constant"),
        ({"ward": "cellular"}, "ward: new category 'cellular'"),
        ({"ward": "x\n" * 99}, "ward: new category '" + "x\\n" * 19 + "x\\..."),
        ({"ward": None, "day": pd.NaT}, "ward: missing; day: missing"),
        ({"left": np.nan}, "left: missing; right: missing"),
        ({"ward": "z", "income": 500}, "ward: new category 'z'"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_each_kind_of_fault(change, expected):
    (found,) = DETECTOR.explain(USUAL.assign(**change))
    assert sorted(found.split("; ")) == sorted(expected.split("; "))


def test_the_farthest_column_comes_first():
    rows = pd.concat([USUAL.assign(income=income, span=900) for income in (330, 500)])
    firsts = [detail.split(":")[0] for detail in DETECTOR.explain(rows)]
    assert firsts == ["span", "income"]


def test_a_known_category_may_be_out_of_place():
    X = pd.DataFrame(
        {"size": np.linspace(0, 1, 500), "kind": ["s"] * 250 + ["l"] * 250}
    )
    X = X.assign(twice=2 * X["size"])
    (found,) = NoveltyDetector().fit(X).explain(X[:1].assign(kind="l"))
    assert found == "kind: 'l' is unusual for such a row"


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas])
def test_just_the_flagged_rows_are_explained_in_any_batch(hold):
    rows = people(600, 1)
    rows.loc[::7, "income"] *= 10
    rows.loc[::11, "ward"] = "c"
    found = DETECTOR.explain(hold(rows))
    assert_array_equal(found != "", DETECTOR.predict(rows) == -1)
    assert all("ward: new" in text or "income: unu" in text for text in found[::7])
    assert [DETECTOR.explain(rows[k : k + 1])[0] for k in range(25)] == list(found[:25])
    assert DETECTOR.explain(rows[:0]).shape == (0,)


def test_an_embedding_has_no_column_to_name():
    X = np.random.default_rng(0).normal(5, 1, (500, 8))
    detector = NoveltyDetector(metric="cosine").fit(X)
    ordinary, far, empty = detector.explain([np.ones(8), -np.ones(8), np.zeros(8)])
    assert ordinary == ""
    assert "far from every training row" in far
    assert "all zeros" in empty
