"""For each kind of X, the server answers as `decide` does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skreject import (
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
)
from skreject.serve import make_app
from tests.helpers import every_rejector, name
from tests.serve.client import (
    CHOW,
    FRAME,
    MIXED,
    X,
    assert_replies_as_the_model,
    assert_same_replies,
    records,
    served,
    y,
)

TEXTS = ["pulse" + " pain" * a + " slow" * b for a, b in (X[:, [3, 1]] + 4).astype(int)]
# The hour tells the class, so a time that is read in another zone gets another answer.
HOURS = (10 + 3 * X[:, 3]).clip(0, 23).round()
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(
    24 * np.arange(len(y)) + HOURS, "h"
)


@pytest.mark.parametrize("model", every_rejector(), ids=name)
def test_every_estimator_on_an_array_and_on_a_frame(model):
    with served(clone(model).fit(X, y)) as post, served(model.fit(FRAME, y)) as named:
        expected = decide(model, FRAME)
        assert_same_replies(post(X.tolist()), expected)
        assert_same_replies(named(FRAME.to_dict("records")), expected)
        status, reply = post([[1, 2, 3, 4], [1, 2, 3]])
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "rows", 1])


def both_ways(step):
    """Return a rejector with the step inside it, and one with the step before it."""
    inside = clone(CHOW).set_params(estimator=make_pipeline(step, LogisticRegression()))
    return inside, make_pipeline(step, clone(CHOW))


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_texts(container):
    for model in both_ways(CountVectorizer()):
        with served(model.fit(container(TEXTS), y)) as post:
            assert_same_replies(post(TEXTS), decide(model, TEXTS))
            for bad in 3, None, ["pain"], {"text": "pain"}:
                status, reply = post(["pain", bad])
                assert (status, reply["detail"][0]["loc"]) == (422, ["body", "rows", 1])


@pytest.mark.parametrize(
    ("step", "table", "rows"),
    [
        (DictVectorizer(), records(FRAME), records(FRAME)),
        (StandardScaler(), X.tolist(), X.tolist()),
        (FunctionTransformer(lambda X: X.toarray()), sparse.csr_matrix(X), None),
        (
            FunctionTransformer(
                lambda texts: pd.concat(
                    [texts.str.count(w) for w in ("pain", "slow")], axis=1
                ).to_numpy()
            ),
            pd.Series(TEXTS),
            TEXTS,
        ),
    ],
    ids=["dicts", "lists", "sparse", "series"],
)
def test_other_containers(step, table, rows):
    # A Pipeline that only takes sparse rows cannot say so.
    for model in both_ways(step)[: 1 if rows is None else 2]:
        with served(model.fit(table, y)) as post:
            assert_same_replies(post(rows or X.tolist()), decide(model, table))


def test_pictures():
    pictures = X.reshape(-1, 2, 2)
    inside, before = both_ways(FunctionTransformer(lambda X: X.reshape(len(X), 4)))
    for model, example in (inside, None), (before, pictures[0]):
        with served(model.fit(pictures, y), example=example) as post:
            assert_same_replies(post(pictures.tolist()), decide(model, pictures))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_score_is_a_number_or_a_list_of_one(dtype):
    rng = np.random.default_rng(0)
    levels = rng.choice([0.3, 0.6, 0.8, 0.9], 2000)
    is_right = (levels > 0.7) | (rng.random(2000) < levels)
    model = RiskThresholdWrapper(PrecomputedClassifier("score"), random_state=0)
    expected = decide(model.fit(levels.astype(dtype), is_right), levels.astype(dtype))
    with served(model) as post:
        assert_same_replies(post(levels.tolist()), expected)
        assert_same_replies(post(levels[:, None].tolist()), expected)


def test_a_search_round_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), CHOW)
    model = GridSearchCV(pipeline, {"rejectoptionclassifier__theta": [0.1]}, cv=2)
    with served(model.fit(X, y)) as post:
        assert_same_replies(post(X.tolist()), decide(model, X))


def hour_and_ticks(X):
    return np.column_stack([X.seen.dt.hour, X.seen.astype("int64") % 7, X.age])


def hour(X):
    return np.column_stack([X.seen.dt.hour, X.age])


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_times_keep_their_unit_and_zone(unit, zone):
    seen = TIMES.as_unit(unit)
    seen = seen if zone is None else seen.tz_localize("UTC").tz_convert(zone)
    frame = pd.DataFrame({"seen": seen, "age": X[:, 0]})
    inside, before = both_ways(FunctionTransformer(hour_and_ticks))
    clock = "2024-01-31T09:30:00"
    for model, example in (inside, None), (before, frame[:3]):
        with served(model.fit(frame, y), example=example) as post:
            assert_replies_as_the_model(post, model, frame)
            ambiguous = clock if zone else clock + "Z"
            for bad in (
                1_706_693_400,
                "1701011200000",
                "31/01/2024",
                "2024-02-30",
                ambiguous,
            ):
                status, reply = post([{"seen": bad, "age": 1}])
                assert (status, reply["detail"][0]["loc"][-1]) == (422, "seen")
            assert post([{"seen": "0001-01-01T00:00:00+05:00", "age": 1}])[0] == 422


def test_an_example_in_json_declares_a_date_unless_its_unit_matters():
    frame = pd.DataFrame({"seen": TIMES, "age": X[:, 0]})
    example = {"seen": "2024-01-31T09:30:00"}
    model = make_pipeline(FunctionTransformer(hour), CHOW).fit(frame, y)
    with served(model, example=example) as post:
        assert_replies_as_the_model(post, model, frame)
        assert post([{"seen": 1_706_693_400, "age": 1}])[0] == 422
    model = make_pipeline(FunctionTransformer(hour_and_ticks), CHOW).fit(frame, y)
    with pytest.raises(ValueError, match="depends on the unit of the times in 'seen'"):
        make_app(model, example)


@pytest.mark.parametrize("ward", ["drop", OneHotEncoder()], ids=["alone", "encoder"])
def test_a_step_that_parses_dates_gets_no_epoch_seconds(ward):
    frame = pd.DataFrame({"seen": TIMES, "ward": np.where(X[:, 1] > 0, "icu", "day")})
    parse = FunctionTransformer(lambda seen: pd.to_datetime(seen).dt.hour.to_frame())
    steps = make_column_transformer((parse, "seen"), (ward, ["ward"]))
    model = make_pipeline(steps, CHOW).fit(frame, y)
    with served(model) as post:
        status, reply = post([{"seen": 1_706_693_400, "ward": "icu"}])
        assert (status, reply["detail"][0]["loc"][-1]) == (422, "seen")
        assert_replies_as_the_model(post, model, frame)


def test_days_durations_and_missing_times():
    frame = pd.DataFrame(
        {
            "day": TIMES.date,
            "wait": pd.to_timedelta(HOURS, "h"),
            "seen": TIMES.where(y > 0),
        }
    )

    def read(X):
        weekday = [day.weekday() for day in X.day]
        return np.column_stack(
            [
                weekday,
                X.wait.dt.seconds / 3600,
                X.seen.isna() & (X.wait.dt.seconds > 40_000),
            ]
        )

    model, _ = both_ways(FunctionTransformer(read))
    with served(model.fit(frame, y)) as post:
        assert_replies_as_the_model(post, model, frame)
        for bad in {"day": "2024-01-31T09:30"}, {"wait": 3600}, {"wait": "P1M"}:
            status, reply = post([records(frame)[0] | bad])
            assert (status, reply["detail"][0]["loc"][-1:]) == (422, list(bad))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"]
)
def test_a_model_gets_frames_of_its_own_library(convert):
    frame = MIXED.drop(columns="floor").astype({"note": "category"})
    frame = frame.assign(
        seen=TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        day=TIMES.date,
        visits=y + 1,
    )
    table = convert(frame)

    def read(X):
        assert type(X) is type(table)
        X = pl.DataFrame(X)
        assert X["note"].dtype == pl.Categorical
        assert X["visits"].dtype == pl.Int64
        features = (
            pl.col("age").fill_null(0),
            pl.col("ward").is_null(),
            pl.col("note") == "chest pain",
            pl.col("insured").not_(),
            pl.col("seen").dt.hour(),
            pl.col("day").dt.weekday(),
        )
        return X.select(features).cast(float).to_numpy()

    model, _ = both_ways(FunctionTransformer(read))
    with served(model.fit(table, y)) as post:
        assert_same_replies(post(records(frame)), decide(model, table))


def test_steps_that_take_only_polars():
    table = pl.from_pandas(FRAME)
    model = make_pipeline(
        FunctionTransformer(lambda X: X.select("age", "model_config")), CHOW
    )
    with served(model.fit(table, y)) as post:
        assert_same_replies(post(records(FRAME)), decide(model, table))
