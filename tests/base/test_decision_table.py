"""A Decision behaves as a table."""

import pickle

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import RejectOptionClassifier, decide
from tests.helpers import overlapping

COLUMNS = ["label", "accepted", "accept_proba", "confidence", "reason", "detail"]
ARRAY, CODES = overlapping(3000, n_classes=3)
X = pd.DataFrame(ARRAY, columns=list("abcd"), index=[f"r{k}" for k in range(3000)])


def is_far(X):
    return np.asarray(X)[:, 0] > 2


def fitted(X=X, y=CODES):
    return RejectOptionClassifier(GaussianNB(), cost=0.3, veto=is_far).fit(X, y)


DECISION = decide(fitted(), X)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "y",
    [
        CODES,
        CODES > 0,
        np.array(["reject", "é", ""])[CODES % 2],
        np.array(list("uvwxyz"), dtype=object)[2 * CODES + (ARRAY[:, 1] > 0)],
    ],
    ids=["integers", "booleans", "text", "objects"],
)
def test_the_frame_has_the_library_of_x_and_every_cell(library, y):
    rows = library({name: X[name].to_numpy() for name in X})
    decision = decide(fitted(rows, y), rows)
    assert set(decision.reason) == {"", "uncertain", "veto"}
    for part in decision, decision[:1], decision[:0]:
        frame = part.to_frame()
        assert type(frame) is type(rows)
        cells = nw.from_native(frame).to_dict(as_series=False)
        assert cells == {name: part[name].tolist() for name in COLUMNS}


@pytest.mark.parametrize(
    "key",
    [slice(5, 90, 3), ~DECISION.accepted, [7, 2, 2], [], (X.a > 0), np.arange(4)],
    ids=range(6),
)
def test_a_selection_keeps_its_rows_and_their_index(key):
    whole = DECISION.to_frame()
    assert whole.index.equals(X.index)
    expected = whole.iloc[key if isinstance(key, slice | list) else np.asarray(key)]
    assert len(DECISION[key]) == len(expected)
    for part in DECISION[key], pickle.loads(pickle.dumps(DECISION[key])):
        assert part.to_frame().index.equals(expected.index)
        assert part.to_frame().to_numpy().tolist() == expected.to_numpy().tolist()


def test_one_position_gives_a_row():
    assert DECISION[-1] == tuple(DECISION[name][-1] for name in COLUMNS)
    assert DECISION[np.int64(3)].label == DECISION.label[3]
    with pytest.raises(IndexError):
        DECISION[3000]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_frames_constructor_takes_it(make):
    frame = make(DECISION)
    assert list(frame.columns) == COLUMNS
    for name in COLUMNS:
        assert frame[name].to_list() == DECISION[name].tolist()


def test_the_index_passes_through_steps_and_comes_from_a_series():
    model = make_pipeline(StandardScaler(), RejectOptionClassifier(GaussianNB()))
    assert decide(model.fit(X, CODES), X[::-1]).to_frame().index.equals(X.index[::-1])
    texts = pd.Series(["good day", "bad day"], index=[5, 3])
    model = make_pipeline(CountVectorizer(), RejectOptionClassifier(MultinomialNB()))
    assert decide(model.fit(texts, [0, 1]), texts).to_frame().index.tolist() == [5, 3]


def test_an_array_gives_pandas_unless_another_library_is_named():
    decision = decide(fitted(ARRAY, np.array(list("abc"))[CODES]), ARRAY)
    assert_array_equal(decision.to_frame().index, range(3000))
    assert isinstance(decision.to_frame("polars"), pl.DataFrame)
    with pytest.raises(ValueError, match="library must be one of"):
        decision.to_frame("excel")


def test_a_frame_is_a_copy():
    decision = decide(fitted(), X)
    frame = decision.to_frame()
    frame.loc["r0", "confidence"] = 7
    assert decision.confidence[0] == DECISION.confidence[0]
