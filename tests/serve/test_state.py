"""What an operator sees: the fingerprint, `/model`, `/metrics` and `/openapi.json`."""

import pickle

import jsonschema
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skreject import (
    AdaptiveThresholdWrapper,
    CoverageThresholdWrapper,
    ExploratoryLearner,
    KernelRejectionSVM,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import every_rejector, name, overlapping
from tests.serve.helpers import CHOW, FRAME, ROW, X, in_process, records, y


def fingerprint(model):
    return in_process(model).get("/model")[1]["model"]


def read_metrics(post):
    families = text_string_to_metric_families(post.get("/metrics")[1])
    samples = [sample for family in families for sample in family.samples]
    return {(s.name, *s.labels.values()): s.value for s in samples}


def assert_as_specified(post, method, path, response):
    spec = post.get("/openapi.json")[1]
    status, reply = response
    content = spec["paths"][path][method]["responses"][str(status)]["content"]
    schema = content["application/json"]["schema"] | {"components": spec["components"]}
    jsonschema.validate(reply, schema)


@pytest.mark.parametrize("model", every_rejector(), ids=name)
def test_a_model_has_one_name_and_replies_as_specified(model):
    stored = pickle.dumps(model.fit(FRAME, y))
    post = in_process(pickle.loads(stored))
    state = post.get("/model")
    has_proba = hasattr(model, "predict_proba")
    replies = post(records(FRAME), proba=has_proba)
    assert {each["model"] for each in replies[1]} == {state[1]["model"]}
    assert post.get("/model") == state
    assert fingerprint(pickle.loads(stored)) == fingerprint(model) == state[1]["model"]
    if has_proba:
        found = [[each["proba"]["0"], each["proba"]["1"]] for each in replies[1]]
        np.testing.assert_allclose(found, model.predict_proba(FRAME), atol=1e-9)
    assert_as_specified(post, "get", "/model", state)
    for response in (replies[0], replies[1][:20]), post([{}]), post(body=b"[" * 2**21):
        assert_as_specified(post, "post", "/predict", response)


def test_the_specified_request_is_the_one_that_is_taken():
    post = in_process(clone(CHOW).fit(FRAME, y))
    operation = post.get("/openapi.json")[1]["paths"]["/predict"]["post"]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    for body in (
        {"rows": [ROW], "ids": ["a"], "proba": True},
        {"rows": [ROW], "ids": None},
        {"rows": [ROW | {"age": "1"}]},
        {"rows": [ROW | {"other": 1}]},
        {"rows": []},
        {"rows": [ROW], "proba": 1},
    ):
        is_valid = jsonschema.Draft202012Validator(schema).is_valid(body)
        assert is_valid == (post(**body)[0] == 200), body


def test_ids_come_back_as_they_were_sent():
    post = in_process(clone(CHOW).fit(FRAME, y))
    ids = ["007", 7, 2**63 + 1, "<b>é"]
    assert [each["id"] for each in post([ROW] * 4, ids=ids)[1]] == ids
    assert post([ROW])[1][0]["id"] is None


def test_a_model_without_probabilities_says_so():
    status, reply = in_process(KernelRejectionSVM().fit(FRAME, y))([ROW], proba=True)
    assert status == 422
    assert "gives no probabilities" in reply["detail"][0]["msg"]


def test_the_fingerprint_changes_with_the_classifier_or_a_threshold():
    other_theta = clone(CHOW).set_params(theta=0.2).fit(X, y)
    models = clone(CHOW).fit(X, y), clone(CHOW).fit(X[1:], y[1:]), other_theta
    assert len(set(map(fingerprint, models))) == 3


def test_the_state_follows_a_certificate_on_the_served_object():
    model = RiskThresholdWrapper(LogisticRegression(), max_risk=0.3).fit(X, y)
    post = in_process(model)
    before = post.get("/model")[1]
    rows, labels = overlapping(2000, seed=1)
    model.set_params(max_risk=0.05).certify(rows, labels)
    reply = post(X.tolist())[1]
    after = post.get("/model")[1]
    assert reply[0]["model"] == after["model"] != before["model"]
    (level,) = [each["threshold"] for each in after["thresholds"]]
    assert level == after["certificate"][0]["threshold"] == model.threshold_
    assert all(each["accepted"] == (each["confidence"] >= level) for each in reply)


def test_a_threshold_that_answers_all_differs_from_one_that_answers_none():
    model = RiskThresholdWrapper(LogisticRegression(), max_risk=0.3).fit(X, y)
    post = in_process(model)
    for level, written, stopped in (-np.inf, "-Infinity", False), (np.inf, None, True):
        model.threshold_ = level
        state = post.get("/model")[1]
        assert (state["thresholds"][0]["threshold"], state["stopped"]) == (
            written,
            stopped,
        )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("wrapper", [RiskThresholdWrapper, CoverageThresholdWrapper])
def test_a_small_subgroup_is_not_named(wrapper):
    def wards(X):
        return np.where(X[:, 2] > 1.9, "Jane Roe", np.where(X[:, 2] > 0, "icu", "day"))

    model = wrapper(LogisticRegression(), by=wards, cv=0.5, random_state=0).fit(X, y)
    assert "Jane Roe" in model.subgroups_
    state = in_process(model).get("/model")[1]
    assert "Jane Roe" not in str(state)
    shown = {
        each["subgroup"]: each["threshold"] or np.inf for each in state["thresholds"]
    }
    assert shown == {
        w: model.threshold_[model.subgroups_.index(w)] for w in ("day", "icu")
    }


def test_an_error_budget_shows_its_debt_and_that_it_has_stopped():
    model = AdaptiveThresholdWrapper(LogisticRegression(), max_risk=0.2).fit(X, y)
    post = in_process(model)
    assert read_metrics(post)["skreject_stopped",] == 0
    model.update(X, 1 - y, decide(model, X).accepted)
    state, metrics = post.get("/model")[1], read_metrics(post)
    assert (
        state["debt"] == metrics["skreject_debt",] == model.debt_ > state["allowance"]
    )
    assert state["stopped"]
    assert (
        metrics["skreject_stopped",]
        == metrics["skreject_model_info", state["model"]]
        == 1
    )


def test_rows_are_counted_by_outcome_and_reason():
    learner = ExploratoryLearner(
        CHOW, candidates=[3], budget_ratio=1, on_missing="reject"
    )
    post = in_process(learner.fit(X, y))
    rows = [[0.75, -0.5, 0, cell] for cell in (None, None, None, 4, 4, "failed")]
    assert (post(rows)[0], post([[]])[0]) == (200, 422)
    totals = {key[1:]: n for key, n in read_metrics(post).items() if "total" in key[0]}
    assert totals == {
        ("waiting", "waiting"): 3,
        ("accepted", ""): 2,
        ("rejected", "veto"): 1,
        ("rejected", "uncertain"): 0,
        ("200",): 1,
        ("422",): 1,
        (): 0,
    }
