import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.stats import kstest

from skreject._utils.row_hash import Reading, choose_precision, row_coins

CELLS = st.sampled_from([0.0, -0.0, np.nan, np.inf, 1.0]) | st.floats(-1e6, 1e6)


@given(arrays(float, (5, 3), elements=CELLS), st.sampled_from([7, 15, 23]))
def test_every_container_gets_the_same_coins(X, precision):
    expected = row_coins(X, 1, Reading(precision))
    twins = [
        X.tolist(),
        X.astype(object),
        pd.DataFrame(X),
        pl.DataFrame(X, orient="row"),
        pa.table(list(X.T), names=list("abc")),
        pd.DataFrame(X, columns=list("aab")),
        sparse.csr_array(X),
        X + 0.0,
    ]
    for twin in twins:
        assert_array_equal(row_coins(twin, 1, Reading(precision)), expected)


def test_text_and_missing_cells():
    rows = [["a", 1.5], [None, 2.0], ["b", None]]
    expected = row_coins(rows, 0, Reading(23))
    frame = pd.DataFrame(rows, columns=["t", "x"])
    for twin in (
        frame,
        frame.convert_dtypes(),
        frame.astype({"t": "category"}),
        pl.DataFrame(rows, orient="row"),
    ):
        assert_array_equal(row_coins(twin, 0, Reading(23)), expected)
    assert row_coins([{"a": 1, "b": 2}], 0, Reading(23)) == row_coins(
        [{"b": 2, "a": 1}], 0, Reading(23)
    )


@pytest.mark.parametrize(
    "X",
    [
        np.arange(3000)[:, None],
        1e6 + np.arange(3000)[:, None],
        np.eye(1000),
        [f"doc {i}" for i in range(3000)],
    ],
    ids=["counts", "offset", "one-hot", "documents"],
)
def test_coins_are_uniform_and_follow_the_seed(X):
    first, second = (
        row_coins(X, seed, Reading(choose_precision(X, np.arange(len(X)))))
        for seed in (0, 1)
    )
    assert kstest(first, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


def mixed_frame():
    days = pd.Series(pd.to_datetime(["2024-03-01 10:00", None, "2024-03-02 00:00"]))
    return pd.DataFrame(
        {
            "x": [0.0, np.nan, -2.5],
            "count": pd.array([1, None, 3], dtype="Int64"),
            "flag": [True, False, True],
            "ward": pd.Categorical(["east", None, "west"]),
            "note": ["a", "b", None],
            "time": days,
            "zoned": days.dt.tz_localize("Asia/Tokyo"),
            "stay": days - days[0],
        }
    )


def test_an_arrow_table_gets_the_coins_of_its_pandas_frame():
    frame = mixed_frame()
    frame["day"] = frame["time"].dt.date
    assert_array_equal(
        row_coins(pa.table(frame), 1, Reading(23)), row_coins(frame, 1, Reading(23))
    )


def test_the_coins_are_those_of_version_0_1():
    assert row_coins(mixed_frame(), 1, Reading(23)).tolist() == [
        0.2253063472582456,
        0.6826241901259011,
        0.5428200580028987,
    ]
