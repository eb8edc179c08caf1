"""For each kind of X, the server answers as `decide` does."""

from collections import deque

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
from sklearn.impute import SimpleImputer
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
from tests.serve.helpers import (
    CHOW,
    FRAME,
    MIXED,
    X,
    assert_replies_as_the_model,
    assert_same_replies,
    both_ways,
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
    for model in both_ways(step):
        with served(model.fit(table, y)) as post:
            assert_same_replies(post(rows or X.tolist()), decide(model, table))


def test_pictures():
    pictures = X.reshape(-1, 2, 2)
    inside, before = both_ways(FunctionTransformer(lambda X: X.reshape(len(X), 4)))
    for model in inside, before:
        with served(model.fit(pictures, y)) as post:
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


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_times_keep_their_unit_and_zone(unit, zone):
    seen = TIMES.as_unit(unit)
    seen = seen if zone is None else seen.tz_localize("UTC").tz_convert(zone)
    frame = pd.DataFrame({"seen": seen, "age": X[:, 0]})
    inside, before = both_ways(FunctionTransformer(hour_and_ticks))
    clock = "2024-01-31T09:30:00"
    for model in inside, before:
        with served(model.fit(frame, y)) as post:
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
            early = post([{"seen": "0001-01-01T00:00:00+05:00", "age": 1}])
            assert early[0] == (200 if zone and unit == "s" else 422)


@pytest.mark.parametrize("ward", ["drop", OneHotEncoder()], ids=["alone", "encoder"])
def test_a_step_that_parses_dates_gets_no_epoch_seconds(ward):
    frame = pd.DataFrame({"seen": TIMES, "ward": np.where(X[:, 1] > 0, "icu", "day")})
    parse = FunctionTransformer(lambda seen: pd.to_datetime(seen).dt.hour.to_frame())
    steps = make_column_transformer((parse, "seen"), (ward, ["ward"]))
    model = make_pipeline(steps, clone(CHOW)).fit(frame, y)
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
    ).fit(table, y)
    with served(model) as post:
        assert_same_replies(post(records(FRAME)), decide(model, table))


@pytest.mark.parametrize(
    "container", [pd.Index, lambda texts: pd.Series(texts).array, deque, tuple]
)
def test_noting_the_form_of_x_fails_no_fit(container):
    model, _ = both_ways(CountVectorizer())
    with served(model.fit(container(TEXTS), y)) as post:
        assert_same_replies(post(TEXTS), decide(model, TEXTS))


CODES = (X[:, 3] + 10).round().astype(int).clip(9, 13)
GRADES = np.array(["e", "d", "c", "b", "a"])[CODES - 9]


def with_gaps(values):
    """Return a list in which None is the surest sign of a class."""
    return [
        None if code == 13 else value
        for code, value in zip(CODES, values.tolist(), strict=True)
    ]


def encoded(read=lambda X: X):
    encoder = make_pipeline(
        FunctionTransformer(read), OneHotEncoder(handle_unknown="ignore")
    )
    return make_column_transformer((encoder, ["code"]), remainder="passthrough")


@pytest.mark.parametrize(
    ("column", "read"),
    [
        (pd.Series(with_gaps(GRADES), dtype=object), lambda X: X),
        (pd.Series(with_gaps(CODES > 10), dtype=object), lambda X: X),
        (pd.array(with_gaps(CODES), dtype="Int64"), lambda X: X.astype(str)),
        (pd.Categorical(GRADES, list("edcba"), ordered=True), lambda X: X > "d"),
        (
            pd.Categorical(CODES.astype(np.int32)),
            lambda X: X.assign(
                code=X.code.astype(str) + X.code.cat.categories.dtype.name
            ),
        ),
        (pd.Series(list(np.eye(5)[CODES - 9])), lambda X: np.stack(X.code)),
        (
            pd.Series(TIMES, dtype=object),
            lambda X: pd.to_datetime(X.code).dt.hour.to_frame(),
        ),
        (
            pd.to_timedelta(HOURS - 12, "h"),
            lambda X: X.code.dt.total_seconds().to_frame(),
        ),
    ],
    ids=["None", "flags", "Int64", "ordered", "int32", "lists", "objects", "negative"],
)
def test_details_of_a_pandas_dtype_are_kept(column, read):
    frame = pd.DataFrame({"age": X[:, 0], "code": column})
    inside, before = both_ways(encoded(read))
    for model in inside, before:
        with served(model.fit(frame, y)) as post:
            assert_replies_as_the_model(post, model, frame)


@pytest.mark.parametrize("offset", [0, 2**60])
def test_integers_stay_integers_beside_a_null(offset):
    frame = pd.DataFrame({"age": X[:, 0], "code": CODES + offset})
    rows = frame.to_dict("records")
    for model in both_ways(encoded(lambda X: X.astype(str))):
        with served(model.fit(frame, y)) as post:
            expected = assert_same_replies(post(rows), decide(model, frame))
            assert post([rows[0] | {"code": None}, *rows])[1][1:] == expected


def test_a_row_of_nulls_reaches_steps_for_numbers_and_for_text():
    logarithm = make_pipeline(FunctionTransformer(np.arcsinh), SimpleImputer())
    steps = make_column_transformer((logarithm, ["age"]), (OneHotEncoder(), ["ward"]))
    frame = MIXED[["age", "ward"]].copy()
    frame.iloc[0] = np.nan
    model = make_pipeline(steps, clone(CHOW)).fit(frame, y)
    with served(model) as post:
        assert_replies_as_the_model(post, model, frame)


def test_categories_keep_their_codes_in_arrow_and_polars():
    grades = pl.Series(with_gaps(GRADES), dtype=pl.Enum(list("edcba")))
    enums = pl.DataFrame({"code": grades})
    dictionaries = pa.table({"code": pa.array(with_gaps(GRADES)).dictionary_encode()})
    for table, read in (
        (enums, lambda X: X["code"].to_physical().fill_null(9)),
        (dictionaries, lambda X: X["code"].combine_chunks().indices.fill_null(9)),
    ):
        step = FunctionTransformer(lambda X, read=read: np.eye(10)[np.asarray(read(X))])
        model, _ = both_ways(step)
        expected = decide(model.fit(table, y), table)
        rows = [{"code": grade} for grade in with_gaps(GRADES)]
        with served(model) as post:
            assert_same_replies(post(rows), expected)
            for row in np.unique(CODES, return_index=True)[1]:
                (alone,) = post([rows[row]])[1]
                assert alone["confidence"] == pytest.approx(expected.confidence[row])


def test_epoch_seconds_are_taken_only_by_a_step_that_expects_them():
    def hours(**options):
        return FunctionTransformer(
            lambda X: pd.to_datetime(X.seen, **options).dt.hour.fillna(0).to_frame()
        )

    frame = pd.DataFrame({"seen": TIMES.as_unit("s").astype("int64")})
    model = make_pipeline(hours(unit="s"), clone(CHOW)).fit(frame, y)
    with served(model) as post:
        assert_replies_as_the_model(post, model, frame)
    lenient = make_pipeline(hours(errors="coerce"), clone(CHOW))
    with served(lenient.fit(pd.DataFrame({"seen": TIMES}), y)) as post:
        assert post(records(frame))[0] == 422


def test_categories_without_column_names_are_not_served_as_numbers():
    frame = pd.DataFrame({0: X[:, 0], 1: pd.Categorical(CODES)})
    with pytest.raises(ValueError, match=r"rename\(columns=str\)"):
        make_app(clone(CHOW).fit(frame, y))


@pytest.mark.parametrize("values", [GRADES, CODES > 10], ids=["text", "flags"])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_null_is_the_gap_that_an_encoder_before_the_rejector_knows(values, gap):
    cells = [gap if cell is None else cell for cell in with_gaps(values)]
    frame = pd.DataFrame({"age": X[:, 0], "code": pd.Series(cells, dtype=object)})
    model = both_ways(encoded())[1].fit(frame, y)
    for example in None, {"code": values[0]}:
        with served(model, example=example) as post:
            assert_replies_as_the_model(post, model, frame)


def test_flags_stay_flags_before_a_step_that_would_take_numbers():
    frame = FRAME.assign(model_config=X[:, 3] > 1)
    negate = FunctionTransformer(lambda X: X.assign(model_config=~X.model_config))
    model = both_ways(negate)[1].fit(frame, y)
    with served(model) as post:
        assert_replies_as_the_model(post, model, frame)
