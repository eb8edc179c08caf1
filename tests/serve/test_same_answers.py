"""Inputs on which a server that guesses at X gives other answers than the model."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import skops.io
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)

from skreject import RiskThresholdWrapper, decide
from skreject.serve import load, make_app
from tests.serve.helpers import (
    CHOW,
    FRAME,
    MIXED,
    X,
    assert_replies_as_the_model,
    assert_same_replies,
    both_ways,
    in_process,
    records,
    y,
)

RNG = np.random.default_rng(0)
DOSES = RNG.choice([0.1, 0.2, 0.3, 0.7], 3000)
IS_ILL = np.isin(DOSES, [0.1, 0.3]) ^ (
    RNG.random(3000) < np.where(DOSES > 0.5, 0.4, 0.02)
)
SINGLE = pd.DataFrame({"dose": DOSES.astype(np.float32)})
DOSE_ROWS = [{"dose": dose} for dose in DOSES]
SENSITIVE_STEPS = [
    OneHotEncoder(handle_unknown="ignore"),
    KBinsDiscretizer(3, quantile_method="inverted_cdf"),
    QuantileTransformer(n_quantiles=50),
]


def fitted_apart(step, table, labels=y):
    """Return a Pipeline that no `fit` has seen as a whole."""
    step = clone(step).fit(table)
    return make_pipeline(step, clone(CHOW).fit(step.transform(table), labels))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("step", SENSITIVE_STEPS, ids=lambda step: type(step).__name__)
def test_a_guarantee_on_float32_is_served_as_it_was_certified(step):
    inner = make_pipeline(step, LogisticRegression())
    model = RiskThresholdWrapper(inner, max_risk=0.3).fit(SINGLE, IS_ILL)
    reply = pd.DataFrame(in_process(model)(DOSE_ROWS)[1])
    assert reply.confidence.tolist() == pytest.approx(decide(model, SINGLE).confidence)
    assert (reply.label != IS_ILL)[reply.accepted].mean() < 0.3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("step", SENSITIVE_STEPS, ids=lambda step: type(step).__name__)
def test_without_a_record_of_float32_it_takes_a_frame_as_the_example(step):
    model = fitted_apart(step, SINGLE, IS_ILL)
    with pytest.raises(ValueError, match="float32, and it has no record of which of"):
        make_app(model, {"dose": 0.1})
    reply = pd.DataFrame(in_process(model, example=SINGLE.head())(DOSE_ROWS)[1])
    assert reply.confidence.tolist() == pytest.approx(decide(model, SINGLE).confidence)


def spell(table):
    cells = table.toarray() if sparse.issparse(table) else np.asarray(table, object)
    kind = type(table).__name__ + str(
        getattr(table, "dtypes", getattr(table, "dtype", ""))
    )
    return np.array([[f"{kind} {cell!r}" for cell in row] for row in cells])


WHOLE = X.round().astype(int)
WORDS_AND_NUMBERS = [
    [None if a > 1 else "icu", np.nan if b > 1 else float(b), int(d)]
    for a, b, _, d in WHOLE
]
AS_SENT = [[a, None if np.isnan(b) else int(b), d] for a, b, d in WORDS_AND_NUMBERS]


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ((WHOLE / 10).astype(np.float32), (WHOLE / 10).tolist()),
        (WHOLE.astype(np.int8), WHOLE.astype(float).tolist()),
        (WHOLE > 0, (WHOLE > 0).tolist()),
        (sparse.csc_array(WHOLE.astype(np.float32)), WHOLE.tolist()),
        (list((WHOLE / 10).astype(np.float32)), (WHOLE / 10).tolist()),
        (pd.DataFrame(WHOLE).astype({1: np.float32}), WHOLE.tolist()),
        (WORDS_AND_NUMBERS, AS_SENT),
        (np.array(WORDS_AND_NUMBERS, object), AS_SENT),
    ],
    ids="float32 int8 flags sparse arrays numbered lists objects".split(),  # noqa: SIM905
)
def test_a_table_without_names_keeps_its_container_and_dtypes(table, rows):
    step = make_pipeline(
        FunctionTransformer(spell), OneHotEncoder(handle_unknown="ignore")
    )
    for model in both_ways(step):
        model.fit(table, y)
        assert_same_replies(in_process(model)(rows), decide(model, table))


def test_a_row_is_answered_alike_beside_nulls_in_any_other_integer_column():
    frame = pd.DataFrame(WHOLE, columns=list("abcd")).assign(flag=X[:, 3] > 1)
    step = make_pipeline(
        FunctionTransformer(lambda X: X.map(repr)),
        OneHotEncoder(handle_unknown="ignore"),
    )
    post = in_process(make_pipeline(step, clone(CHOW)).fit(frame, y))
    first = records(frame)[0]
    rows = [first | {name: None} for name in frame] + [first | {"a": 0.5}, first]
    assert post(rows)[1] == [pytest.approx(post([row])[1][0]) for row in rows]


def test_a_new_category_has_the_same_code_in_any_batch():
    frame = MIXED[["age", "note"]].fillna(0).astype({"note": "category"})
    codes = FunctionTransformer(lambda X: X.assign(note=X.note.cat.codes))
    post = in_process(make_pipeline(codes, clone(CHOW)).fit(frame, y))
    rows = [{"age": 0, "note": note} for note in ("new", "newer", "chest pain")]
    assert post(rows)[1] == [pytest.approx(post([row])[1][0]) for row in rows]
    status, reply = post([{"age": 0, "note": str(k)} for k in range(1001)])
    assert (status, "1,000 patterns" in reply["detail"][0]["msg"]) == (422, True)


def test_an_imputer_of_none_before_the_rejector():
    frame = pd.DataFrame(
        {"ward": [None if a > 1 else f"w{d}" for a, *_, d in WHOLE]}, dtype=object
    )
    imputer = SimpleImputer(missing_values=None, strategy="constant", fill_value="gap")
    model = make_pipeline(imputer, OneHotEncoder(), clone(CHOW)).fit(frame, y)
    assert_replies_as_the_model(in_process(model), model, frame)


def test_a_fit_under_another_transform_output():
    by_name = FunctionTransformer(lambda X: X[["age", "model_config"]])
    for model in both_ways(make_pipeline(StandardScaler(), by_name)):
        with config_context(transform_output="pandas"):
            expected = decide(model.fit(FRAME, y), FRAME)
        assert_same_replies(in_process(model)(records(FRAME)), expected)


def times_and_waits():
    frame = pd.DataFrame(
        {
            "seen": pd.to_datetime(WHOLE[:, 0], unit="h"),
            "wait": pd.to_timedelta(X[:, 3], "h"),
        }
    )
    hours = FunctionTransformer(
        lambda X: np.c_[X.seen.dt.hour, X.wait.dt.total_seconds() / 3600]
    )
    return in_process(make_pipeline(hours, clone(CHOW)).fit(frame, y))


def test_times_are_read_as_iso_8601_has_them():
    post = times_and_waits()
    row = {"seen": "2024-01-31T09:00:00", "wait": "PT2H"}
    for alike in (
        {"seen": "2024-01-31 09:00"},
        {"wait": "PT120M"},
        {"wait": "P0DT2H0M0S"},
    ):
        assert post([row | alike]) == post([row])
    assert post([row | {"wait": "P-1DT22H"}]) == post([row | {"wait": "-PT2H"}])
    for name, texts in {
        "seen": ["2024-01-31-05:00", "2024-01-31T09:30.5", "20240131", "1706693400"],
        "wait": ["P1Y", "P1M", "2:00:00", "7200", "P9999999999999D", "P-1", "P"],
    }.items():
        for text in texts:
            status, reply = post([row | {name: text}])
            assert (status, reply["detail"][0]["loc"][-1]) == (422, name), text


def test_the_record_follows_the_steps_however_they_are_nested_or_stored(tmp_path):
    encoder = OneHotEncoder(handle_unknown="ignore")
    search = GridSearchCV(CHOW, {"theta": [0.1]}, cv=2)
    nested = make_pipeline(FunctionTransformer(), make_pipeline(encoder, search))
    expected = decide(nested.fit(SINGLE, IS_ILL), SINGLE)
    skops.io.dump(nested, tmp_path / "model.skops")
    stored = load(tmp_path / "model.skops"), pickle.loads(pickle.dumps(nested))
    for model in nested, nested[-1], FrozenEstimator(nested), *stored:
        assert_same_replies(in_process(model)(DOSE_ROWS), expected)
    with pytest.raises(ValueError, match="no record of what the columns 'dose' hold"):
        make_app(make_pipeline(FunctionTransformer().fit(SINGLE), nested))


def test_a_column_that_a_step_adds_in_place_is_not_asked_for():
    def add_sum(X):
        X["sum"] = X.age + X.model_config
        return X

    model = make_pipeline(FunctionTransformer(add_sum), clone(CHOW)).fit(
        FRAME.copy(), y
    )
    assert_same_replies(in_process(model)(records(FRAME)), decide(model, FRAME.copy()))


def test_without_a_record_a_first_step_may_show_what_a_row_is():
    texts = [" ".join(f"w{cell + 9}" for cell in row) for row in WHOLE]
    for step, table, rows in [
        (StandardScaler(), FRAME, records(FRAME)),
        (make_pipeline(SimpleImputer(), StandardScaler()), X, X.tolist()),
        (CountVectorizer(), texts, texts),
    ]:
        model = fitted_apart(step, table)
        assert_same_replies(in_process(model)(rows), decide(model, table))


def test_without_a_record_any_other_step_needs_an_example():
    frame = MIXED[["note", "insured"]].assign(visits=WHOLE[:, 3])
    step = make_column_transformer((OneHotEncoder(), ["note", "insured", "visits"]))
    model = fitted_apart(step, frame)
    row = records(frame)[0]
    for example, message in [
        (None, "what the columns 'note', 'insured', 'visits' hold"),
        (row | {"insured": None}, "what the columns 'insured' hold"),
        (row | {"note": "2024-01-31"}, "whether the column 'note' held text or times"),
        (frame[["note"]], "what the columns 'insured', 'visits' hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_app(model, example)
    for example in row, frame.head():
        assert_replies_as_the_model(in_process(model, example=example), model, frame)

    pictures = X.reshape(-1, 2, 2)
    model = fitted_apart(FunctionTransformer(lambda X: X.reshape(len(X), 4)), pictures)
    for example in pictures[0], pictures[0].tolist():
        post = in_process(model, example=example)
        assert_same_replies(post(pictures.tolist()), decide(model, pictures))


@pytest.mark.parametrize("gap", [None, np.nan])
def test_without_a_record_a_null_is_the_gap_that_an_encoder_knows(gap, tmp_path):
    flags = pd.Series(
        [gap if d > 1 else bool(a > 0) for a, *_, d in WHOLE], dtype=object
    )
    frame = pd.DataFrame({"vip": flags, "ward": flags.map({True: "icu", False: "day"})})
    frame["ward"] = frame.ward.astype(object).where(flags.notna(), gap)
    model = fitted_apart(OneHotEncoder(handle_unknown="ignore"), frame)
    frame[["vip"]].to_parquet(tmp_path / "rows.parquet")
    example = pd.read_parquet(tmp_path / "rows.parquet").assign(ward=frame.ward)
    reply = pd.DataFrame(in_process(model, example=example)(records(frame))[1])
    assert reply.confidence.tolist() == pytest.approx(decide(model, frame).confidence)


def test_a_null_beside_an_interval_of_integers():
    bands = pd.DataFrame(
        {"band": pd.arrays.IntervalArray.from_breaks(range(-9, 9))[WHOLE[:, 3] + 9]}
    )
    step = make_pipeline(
        FunctionTransformer(lambda X: X.map(str)),
        OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(step, clone(CHOW)).fit(bands, y)
    rows = [{"band": str(band)} for band in bands.band] + [{"band": None}]
    status, reply = in_process(model)(rows)
    assert_same_replies((status, reply[:-1]), decide(model, bands))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_is_not_a_gap(dtype):
    ratios = np.select([X[:, 3] > 2, X[:, 3] < 0], [np.inf, np.nan], X[:, 0])
    frame = pd.DataFrame({"ratio": ratios.astype(dtype)})
    model = make_pipeline(FunctionTransformer(np.isinf), clone(CHOW)).fit(frame, y)
    rows = [{"ratio": None if np.isnan(ratio) else ratio} for ratio in ratios]
    post = in_process(model)
    assert_same_replies(post(rows), decide(model, frame))
    assert "Send null" in post([{"ratio": np.nan}])[1]["detail"][0]["msg"]
    assert post([{"ratio": 1e39}])[0] == (422 if dtype is np.float32 else 200)


def test_a_step_that_works_in_place_sees_each_row_once():
    scaled = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    model = clone(CHOW).set_params(estimator=FrozenEstimator(scaled.fit(X + 50, y)))
    model.set_params(calibration=None).fit(X + 50, y)
    reply = assert_same_replies(
        in_process(model)((X + 50).tolist(), proba=True), decide(model, X + 50)
    )
    found = [each["proba"]["1"] for each in reply]
    assert found == pytest.approx(model.predict_proba(X + 50)[:, 1])


def test_a_column_that_cannot_be_described_fails_no_fit():
    chunks = [
        pa.array(map(str, range(k, k + 100)), pa.dictionary(pa.int8(), pa.string()))
        for k in (0, 100, 200)
    ]
    table = pa.table({"age": X[:, 0], "odd": pa.chunked_array(chunks)})
    age = FunctionTransformer(lambda X: np.asarray(X["age"])[:, None])
    model = make_pipeline(age, clone(CHOW)).fit(table, y)
    with pytest.raises(ValueError, match="cannot rebuild the column 'odd'"):
        make_app(model)


def test_an_example_names_the_columns_that_the_first_step_did_not_record():
    model = fitted_apart(FunctionTransformer(lambda X: X[["age"]]), FRAME)
    expected = decide(model, FRAME)
    del model[0].feature_names_in_
    post = in_process(model, example=FRAME.head())
    assert_same_replies(post(records(FRAME[FRAME.columns[::-1]])), expected)
