"""What a request may hold, and what is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skreject import (
    KernelRejectionSVM,
    NoveltyDetector,
    RejectOptionClassifier,
    RiskThresholdWrapper,
)
from tests.serve.helpers import (
    CHOW,
    FRAME,
    MIXED,
    ROW,
    X,
    assert_replies_as_the_model,
    records,
    served,
    y,
)


@pytest.fixture(scope="module")
def model():
    return make_pipeline(StandardScaler(), KernelRejectionSVM(cost=0.1)).fit(FRAME, y)


@pytest.fixture(scope="module")
def post(model):
    with served(model) as client:
        yield client


def test_it_answers_as_the_model_does(post, model):
    assert_replies_as_the_model(post, model, FRAME)


@pytest.mark.parametrize(
    ("rows", "where"),
    [
        ([ROW, ROW | {"age": "old"}], [1, "age"]),
        ([ROW | {"pulse (bpm)": float("nan")}], [0, "pulse (bpm)"]),
        ([ROW | {"weight": 70}], [0, "weight"]),
        ([{key: ROW[key] for key in list(ROW)[1:]}], [0, "age"]),
        ([], []),
        ([{}] * 9999, [0, "age"]),
        ([ROW | {"x" * 10**5: 1}], [0, "x" * 100]),
        ([dict.fromkeys(map(str, range(999)))], [0]),
        ([ROW | {"age": None}], [0]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_request_names_the_field(post, rows, where):
    status, reply = post(rows)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "rows", *where])


def test_a_bare_list_of_rows_is_shown_the_form_of_a_body(post):
    status, reply = post(body=json.dumps([ROW]))
    assert status == 422
    assert '{"rows": [' in reply["detail"][0]["msg"]


def test_a_setting_that_would_be_ignored_is_refused(post):
    status, reply = post([ROW], theta=0.5)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "theta"])


def test_no_body_gets_a_server_error(post):
    odd = [{"\ud800": 1}, {"age": 10**400}, {"age": [1]}]
    bodies = [b"", b"\xff\xfe{", "[" * 10**5, "null", '{"rows": 1' + "0" * 5000 + "}"]
    for body in bodies + [json.dumps({"rows": [ROW | each]}) for each in odd]:
        assert post(body=body)[0] in (400, 422), body[:50]
    assert post(body=b"", headers={"Content-Length": str(2**30)})[0] == 413


def encoders():
    return make_column_transformer(
        (SimpleImputer(), ["age"]),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()),
            ["ward"],
        ),
        (OneHotEncoder(), ["floor", "insured"]),
        (CountVectorizer(), "note"),
    )


@pytest.mark.parametrize("is_outermost", [False, True])
def test_text_categories_and_nulls(is_outermost):
    model = make_pipeline(encoders(), CHOW)
    if is_outermost:
        model = RejectOptionClassifier(make_pipeline(encoders(), LogisticRegression()))
    with served(model.fit(MIXED, y)) as post:
        assert_replies_as_the_model(post, model, MIXED)
        status, reply = post([records(MIXED)[0] | {"ward": 3}])
        assert (status, reply["detail"][0]["loc"][-1]) == (422, "ward")


def test_lightgbm_behind_a_veto():
    frame = MIXED.astype({"ward": "category", "note": "category"})
    boosting = LGBMClassifier(n_estimators=30, verbose=-1)
    model = RejectOptionClassifier(boosting, veto=NoveltyDetector()).fit(frame, y)
    with served(model) as post:
        assert_replies_as_the_model(post, model, frame)
        row = records(frame)[0]
        _, reply = post([row, row | {"ward": "roof"}, dict.fromkeys(row)])
    assert [each["reason"] == "veto" for each in reply] == [False, True, True]
    assert reply[1]["confidence"] is None


def test_a_huge_integer_spoils_no_other_row():
    frame = (10 * FRAME).astype(int).set_axis(list("abcd"), axis=1)
    boosting = LGBMClassifier(n_estimators=3, verbose=-1)
    with served(RejectOptionClassifier(boosting).fit(frame, y)) as post:
        row = records(frame)[0]
        assert post([row, row | {"a": 2**64}])[1][0] == post([row])[1][0]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)


@given(column=st.sampled_from(list(ROW)), value=JSON)
def test_only_a_number_is_taken_for_one(post, column, value):
    status, _ = post([ROW | {column: value}])
    assert status == 422 or (status == 200 and isinstance(value, int | float))
    assert post([value])[0] == post(value)[0] == 422


def test_a_form_is_told_to_be_json(post):
    status, reply = post([ROW], headers={"Content-Type": "text/plain"})
    assert status == 422
    assert "Content-Type: application/json" in reply["detail"][0]["msg"]


def test_the_limit_on_rows(post):
    assert post([ROW] * 10_000)[0] == 200
    assert post([ROW] * 10_001)[0] == 422


def test_a_category_of_numbers_takes_no_text():
    row = records(MIXED)[0] | {"ward": "icu"}
    with served(make_pipeline(encoders(), CHOW).fit(MIXED, y)) as post:
        status, reply = post([row, row | {"floor": "7"}])
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "rows", 1, "floor"])


def test_categories_reach_a_rejector_through_a_step():
    frame = MIXED.astype({"ward": "category", "note": "category"})
    boosting = RejectOptionClassifier(LGBMClassifier(n_estimators=30, verbose=-1))
    model = make_pipeline(
        FunctionTransformer(lambda X: X.drop(columns="note")), boosting
    )
    with served(model.fit(frame, y)) as post:
        assert_replies_as_the_model(post, model, frame)


def test_health_and_the_description_of_a_model():
    frame = FRAME.assign(young=X[:, 2] > 0)
    model = RiskThresholdWrapper(
        LogisticRegression(), max_risk=0.3, by="young", random_state=0
    )
    with served(model.fit(frame, np.array(["home", "icu"])[y])) as post:
        assert post.get("/health") == (200, {"status": "ok"})
        assert post.get("/openapi.json")[0] == 200
        status, found = post.get("/model")
    assert (status, found["classes"]) == (200, ["home", "icu"])
    assert found["columns"] == list(frame)
    assert list(found["types"].values()) == ["number"] * 4 + ["boolean"]
    expected = pd.DataFrame(model.certificate_)
    assert found["certificate"] == expected.to_dict("records")


def test_a_bound_that_was_not_certified_has_no_threshold():
    model = RiskThresholdWrapper(LogisticRegression(), max_risk=0.001, random_state=0)
    with pytest.warns(UserWarning, match="every row will be rejected"):
        model.fit(X, y)
    with served(model) as post:
        (bound,) = post.get("/model")[1]["certificate"]
    assert (bound["certified"], bound["threshold"]) == (False, None)
