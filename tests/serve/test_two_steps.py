"""Models that need a test or a paid call before they can answer some rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import (
    CachedOracle,
    CascadeClassifier,
    ExploratoryLearner,
    NoveltyDetector,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.cascade.helpers import cascade, logits
from tests.serve.helpers import (
    CHOW,
    DOUBTFUL,
    FRAME,
    SURE,
    WITH_IDS,
    X,
    assert_replies_as_the_model,
    assert_same_replies,
    buyer,
    in_process,
    records,
    replace_oracle,
    served,
    y,
)


def orders(response):
    status, reply = response
    assert status == 200, reply
    return [each["order_next"] for each in reply]


def test_a_learner_says_what_to_order():
    model = ExploratoryLearner(CHOW, candidates=["model_config"], budget_ratio=1)
    blank = FRAME.assign(model_config=np.nan)
    with served(model.fit(FRAME, y)) as post:
        assert_replies_as_the_model(post, model, FRAME)
        reply = post(records(blank))[1]
    orders = [each["order_next"] for each in reply]
    assert orders == model.required_features(blank).tolist()
    assert set(orders) == {None, "model_config"}
    assert all(each["accepted"] == (each["order_next"] is None) for each in reply)


def test_a_learner_under_a_guarantee_and_a_veto():
    learner = ExploratoryLearner(CHOW, candidates=["model_config"], on_missing="reject")
    observed = make_column_transformer(
        ("drop", ["model_config"]), remainder="passthrough"
    )
    veto = make_pipeline(observed, NoveltyDetector())
    model = RiskThresholdWrapper(learner, max_risk=0.4, veto=veto, random_state=0)
    row = dict.fromkeys(FRAME, 0.0) | {"age": 0.75, "pulse (bpm)": -0.5}
    rows = [row | {"model_config": cell} for cell in (None, 4.0, "failed")]
    with served(model.fit(FRAME, y)) as post:
        reply = pd.DataFrame(post([*rows, rows[0] | {"age": 1e4}])[1])
    assert reply.order_next.notna().tolist() == [True, False, False, False]
    assert reply.reason.tolist() == ["waiting", "", "veto", "veto"]


def test_a_lab_that_answers_later(tmp_path):
    frame, path = FRAME.iloc[:, :3].assign(id=range(len(y))), tmp_path / "lab.db"
    model = ExploratoryLearner(CHOW, candidates=["lab"], id_column="id", budget_ratio=1)
    model.set_params(oracle=CachedOracle(lambda _, ids: X[ids, 3], path)).fit(frame, y)
    model.set_params(oracle=(store := CachedOracle(None, path)))
    new = frame.assign(id=frame["id"] + 2**60)
    with served(model) as post:
        waiting = [each["order_next"] == "lab" for each in post(records(new))[1]]
        assert 0 < np.mean(waiting) < 1
        store.add("lab", new["id"][waiting], X[waiting, 3])
        assert_replies_as_the_model(post, model, new)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_sure_row_keeps_its_answer_beside_a_doubtful_one_with_its_id(
    tmp_path, is_wrapped
):
    store = CachedOracle(None, tmp_path / "lab.db")
    model = replace_oracle(buyer(is_wrapped=is_wrapped), store)
    rows = [SURE | {"id": 900}, DOUBTFUL | {"id": 900}, DOUBTFUL | {"id": 901}]
    with served(model) as post:
        (alone,) = post(rows[:1])[1]
        assert alone["accepted"]
        assert post(rows)[1][0] == alone
        assert orders(post(rows)) == [None, "lab", "lab"]
        store.add("lab", [901], [4.0])
        assert orders(post(rows)) == [None, "lab", None]
        assert orders(post([rows[1] | {"lab": 4.0}, rows[1]])) == [None, "lab"]
    assert store.spent == 1


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_results_come_in_the_request_once_the_oracle_is_gone(is_wrapped):
    model = buyer(is_wrapped=is_wrapped)
    expected = decide(model, WITH_IDS)
    rows = records(WITH_IDS)
    with served(replace_oracle(model, None)) as post:
        assert post.get("/model")[1]["optional_columns"] == ["lab"]
        needed = orders(post(rows))
        assert set(needed) == {None, "lab"}
        for row in np.flatnonzero(needed):
            rows[row]["lab"] = X[row, 3]
        status, reply = post(rows)
    assert status == 200
    assert [each["confidence"] for each in reply] == pytest.approx(expected.confidence)


def test_a_live_oracle_is_asked_for_requests_alone(tmp_path):
    bought = []

    def lab(_, ids):
        bought.extend(ids)
        return X[ids, 3]

    model = buyer(lab, is_wrapped=True)
    replace_oracle(model, CachedOracle(lab, tmp_path / "lab.db", max_spend=9))
    bought.clear()
    with served(model, example=DOUBTFUL | {"id": 1}) as post:
        assert bought == []
        assert orders(post([SURE | {"id": 5}, DOUBTFUL | {"id": 7}])) == [None, None]
    assert bought == [7]


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("container", ["pandas", "polars", "array"])
def test_a_cascade_says_which_stage_to_call(is_wrapped, container):
    frame, truth = logits(1500)
    table = {
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "array": frame.to_numpy(),
    }[container]
    model = cascade(on_missing="skip").set_params(cheap__columns=0, api__columns=1)
    if is_wrapped:
        model = RiskThresholdWrapper(model, max_risk=0.03, cv=0.6, random_state=0)
    model.fit(table, truth)

    def rows_of(frame):
        return (
            frame.to_dict("records")
            if container != "array"
            else frame.to_numpy().tolist()
        )

    known = frame.assign(api=None)
    with served(model) as post:
        is_needed = np.equal(orders(post(rows_of(known))), "api")
        assert is_needed.tolist() == (model.trace(table).stage == 1).tolist()
        known.loc[is_needed, "api"] = frame.api[is_needed]
        expected = assert_same_replies(post(rows_of(known)), decide(model, table))

        # A failure is not an infinite logit, and changes no other row.
        failed = is_needed.argmax()
        known.loc[failed, "api"] = "failed"
        reply = post(rows_of(known))[1]
    lost = reply.pop(failed)
    assert lost["order_next"] is None
    if is_wrapped:  # No call failed among the certifying rows.
        assert (lost["accepted"], lost["reason"]) == (False, "veto")
    else:
        assert lost["confidence"] < 0.99
    del expected[failed]
    assert reply == expected


def test_a_learner_on_an_array():
    model = ExploratoryLearner(
        CHOW, candidates=[3], budget_ratio=1, on_missing="reject"
    )
    with served(model.fit(X, y)) as post:
        status, reply = post([[0.75, -0.5, 0, cell] for cell in (None, 4, "failed")])
    assert orders((status, reply)) == [3, None, None]
    assert [each["reason"] for each in reply] == ["waiting", "", "veto"]


def test_a_test_with_a_yes_or_no_result_can_fail():
    frame = FRAME.assign(model_config=X[:, 3] > 1)
    model = ExploratoryLearner(
        CHOW, candidates=["model_config"], budget_ratio=1, on_missing="reject"
    )
    with served(model.fit(frame, y)) as post:
        reply = post([DOUBTFUL | {"model_config": cell} for cell in (True, "failed")])[
            1
        ]
    assert [each["reason"] == "veto" for each in reply] == [False, True]


class PaidModel(LogisticRegression):
    """It reads the first column, and notes each row that it is asked about."""

    asked = []  # noqa: RUF012

    def decision_function(self, X):
        self.asked.extend(X.cheap)
        return super().decision_function(X[["cheap"]])


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_paid_model_before_a_stored_output_is_called_once_a_row(is_wrapped):
    frame, truth = logits(1500)
    paid = PaidModel().fit(frame[["cheap"]], truth)
    paid = make_pipeline(FunctionTransformer(), paid)
    stages = [
        ("paid", FrozenEstimator(paid)),
        ("api", PrecomputedClassifier("logits", columns="api")),
    ]
    model = CascadeClassifier(stages, prices={"paid": 0.001, "api": 0.02})
    if is_wrapped:
        model = RiskThresholdWrapper(model, max_risk=0.03, cv=0.6)
    expected = decide(model.fit(frame, truth), frame)
    proba = model.predict_proba(frame)[:, 1]
    rows = frame.assign(api=frame.api.mask(frame.index % 2 == 0))
    post = in_process(model)
    paid[-1].asked.clear()
    reply = pd.DataFrame(post(records(rows), proba=True)[1])
    assert len(paid[-1].asked) == len(frame)
    is_ready = reply.reason != "waiting"
    assert 0.5 < is_ready.mean() < 1
    assert reply.confidence[is_ready].tolist() == pytest.approx(
        expected.confidence[is_ready]
    )
    assert [p["1"] for p in reply.proba[is_ready]] == pytest.approx(proba[is_ready])
