"""What a client is told when something fails, and what goes on working."""

import asyncio
import json
import threading

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from skreject import CachedOracle, PrecomputedClassifier, RejectOptionClassifier
from skreject.serve import make_app
from tests.serve.helpers import (
    CHOW,
    DOUBTFUL,
    FRAME,
    ROW,
    X,
    buyer,
    in_process,
    records,
    replace_oracle,
    running,
    y,
)

SECRET = "postgres://admin:hunter2@db"


class Veto:
    """Vetoes nothing. It notes each call, and then does what it is told."""

    def __init__(self):
        self.sizes = []
        self.act = lambda X: None

    def __call__(self, X):
        self.sizes.append(len(X))
        self.act(X)
        return [False] * len(X)

    def __deepcopy__(self, memo):
        return self


@pytest.fixture
def veto():
    return Veto()


@pytest.fixture
def post(veto):
    client = in_process(clone(CHOW).set_params(veto=veto).fit(FRAME, y))
    veto.sizes.clear()
    return client


@pytest.mark.parametrize("kind", [ConnectionError, MemoryError, ValueError, SystemExit])
def test_an_error_of_the_model_is_logged_and_not_sent(post, veto, kind, caplog):
    def fail(X):
        raise kind(SECRET)

    veto.act = fail
    status, reply = post([ROW])
    assert status == 500
    assert "hunter2" not in json.dumps(reply)
    assert SECRET in caplog.text
    assert "Traceback" in caplog.text
    veto.act = len
    assert post([ROW])[0] == 200


def test_nor_is_that_of_an_oracle(tmp_path, caplog):
    def lab(name, ids):
        raise ConnectionError(SECRET)

    store = CachedOracle(lab, tmp_path / "lab.db", max_spend=1)
    post = in_process(replace_oracle(buyer(is_wrapped=True), store))
    for ids in [1], [1, 2]:
        status, reply = post([DOUBTFUL | {"id": each} for each in ids])
        assert status == 503
        assert "hunter2" not in json.dumps(reply)
        assert "lab.db" not in json.dumps(reply)
    assert SECRET in caplog.text
    assert post([DOUBTFUL | {"id": None}])[0] == 422


def test_a_row_that_the_classifier_refuses_is_named_without_its_message(post, caplog):
    rows = records(FRAME)[:50]
    rows[37]["age"] = None
    status, reply = post(rows)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "rows", 37])
    assert "contains NaN" in caplog.text
    assert "NaN" not in reply["detail"][0]["msg"]


def test_our_own_message_about_rows_reaches_the_client():
    model = RejectOptionClassifier(PrecomputedClassifier()).fit(
        [[0.2, 0.8], [1, 0]], [1, 0]
    )
    status, reply = in_process(model)([[0.5, 0.5], [0.9, 0.9]])
    assert status == 422
    assert "in rows 1" in reply["detail"][0]["msg"]


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_oracle_without_a_limit_is_not_served(tmp_path, is_wrapped):
    model = buyer(is_wrapped=is_wrapped)
    for oracle in (
        lambda _, ids: ids,
        CachedOracle(lambda _, ids: ids, tmp_path / "a.db"),
    ):
        with pytest.raises(ValueError, match="Its oracle has no limit"):
            make_app(replace_oracle(model, oracle))


def test_nor_is_one_that_is_set_while_the_model_is_served():
    bought = []
    model = replace_oracle(buyer(is_wrapped=True), None)
    post = in_process(model)
    replace_oracle(model, lambda _, ids: bought.extend(ids))
    assert post([DOUBTFUL | {"id": 1}])[0] == post.get("/metrics")[0] == 500
    assert bought == []


def test_a_batch_that_is_tried_again_has_its_rows_as_they_were_sent():
    def in_hundreds(rows):
        for row in rows:
            row["amount"] /= 100
        return [[row["amount"]] for row in rows]

    model = make_pipeline(FunctionTransformer(in_hundreds), clone(CHOW))
    post = in_process(model.fit([{"amount": 100 * x} for x in X[:, 3]], y))

    async def together():
        bodies = (json.dumps({"rows": [{"amount": cell}]}) for cell in (500, None))
        return await asyncio.gather(*(post.send("POST", "/predict", b) for b in bodies))

    assert asyncio.run(together())[0] == post([{"amount": 500}])


async def while_one_is_held(post, hold, bodies, n_held=1):
    """Send requests while the model is busy. Return their replies."""
    entered, released = threading.Semaphore(0), threading.Event()

    def wait(*_):
        entered.release()
        assert released.wait(30)

    def send(body):
        return asyncio.create_task(post.send("POST", "/predict", json.dumps(body)))

    hold(wait)
    tasks = [send(body) for body in bodies[:n_held]]
    assert await asyncio.to_thread(entered.acquire, timeout=30)
    tasks += [send(body) for body in bodies[n_held:]]
    try:
        for path in "/health", "/model", "/metrics":
            assert (await asyncio.wait_for(post.send("GET", path), 5))[0] == 200
    finally:
        released.set()
    return await asyncio.gather(*tasks)


def test_requests_that_wait_share_one_call(post, veto):
    bodies = [
        {"rows": records(FRAME)[k : k + 2], "ids": [k, f"case {k}"]} for k in range(20)
    ]
    expected = [post(**body) for body in bodies]
    veto.sizes.clear()
    hold = lambda wait: setattr(veto, "act", wait)  # noqa: E731
    replies = asyncio.run(while_one_is_held(post, hold, bodies))
    assert veto.sizes == [2, 38]
    for (_, found), (_, alone) in zip(replies, expected, strict=True):
        assert found == list(map(pytest.approx, alone))


def test_the_requests_of_a_quick_model_get_their_own_replies():
    model = clone(CHOW).fit(FRAME, y)
    post = in_process(model)
    bodies = [{"rows": [row], "ids": [k]} for k, row in enumerate(records(FRAME))]
    bodies[7]["rows"][0]["age"] = None

    async def all_at_once():
        sent = (post.send("POST", "/predict", json.dumps(body)) for body in bodies)
        return await asyncio.gather(*sent)

    for _ in range(2):
        replies = dict(enumerate(asyncio.run(all_at_once())))
        assert replies.pop(7)[0] == 422
        found = {each["id"]: each["confidence"] for _, (each,) in replies.values()}
        assert list(found) == list(replies)
        expected = model.score_samples(FRAME)[list(found)]
        assert list(found.values()) == pytest.approx(expected)


def test_a_bad_request_does_not_fail_its_neighbours(post, veto):
    odd = [[ROW | {"age": None}], [ROW | {"age": "old"}], [ROW | {"age": 666}]]
    bodies = [{"rows": rows} for rows in [[ROW], [ROW], *odd, [ROW]]]
    bodies[1]["proba"] = True

    def hold(wait):
        veto.act = lambda X: (wait(), 1 / (666 not in X.age.values))

    replies = asyncio.run(while_one_is_held(post, hold, bodies))
    assert [status for status, _ in replies] == [200, 200, 422, 422, 500, 200]
    assert replies[2][1]["detail"][0]["loc"] == ["body", "rows", 0]
    assert [replies[k][1][0]["proba"] is None for k in (1, 5)] == [False, True]


def test_a_model_that_spends_takes_requests_apart_and_health_still_answers(tmp_path):
    veto = Veto()
    model = (
        clone(buyer(is_wrapped=True))
        .set_params(veto=veto)
        .fit(FRAME.iloc[:, :3].assign(id=range(len(y))), y)
    )
    store = CachedOracle(lambda _, ids: X[ids, 3], tmp_path / "lab.db", max_spend=1)
    post = in_process(replace_oracle(model, store))
    veto.sizes.clear()
    # They are more than the threads that FastAPI has for plain functions.
    bodies = [{"rows": [DOUBTFUL | {"id": 1}]}] * 45
    hold = lambda wait: setattr(veto, "act", wait)  # noqa: E731
    replies = asyncio.run(while_one_is_held(post, hold, bodies, n_held=45))
    assert {status for status, _ in replies} == {200}
    assert set(veto.sizes) == {1}


def test_an_app_that_includes_the_routes_keeps_its_guards():
    def require_key(key: str = Header("")):
        if key != "open":
            raise HTTPException(401)

    ours = make_app(clone(CHOW).fit(FRAME, y))
    app = FastAPI(dependencies=[Depends(require_key)])
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=1000)
    app.include_router(ours.router)
    with running(app) as post:
        assert post([ROW])[0] == post.get("/model")[0] == post.get("/metrics")[0] == 401
        assert post([ROW], headers={"key": "open"})[0] == 200
        assert post([{}], headers={"key": "open"})[0] == 422
        assert post([ROW] * 20, headers={"key": "open"})[0] == 413
        assert "/predict" in post.get("/openapi.json")[1]["paths"]


def test_what_would_be_misread_or_fill_the_memory_is_refused(post):
    twice = json.dumps({"rows": [ROW]}).replace('{"age"', '{"age": 1, "age"')
    assert 'duplicate key "age"' in post(body=twice)[1]["detail"][0]["msg"]
    assert post(body='{"rows": [' + "[]," * 10**6 + "[]]}")[0] == 413
    assert post(body=" " * (2**25 + 1))[0] == 413
    for ids in [1, 2], [1.5], [None], [True], ["x" * 201]:
        status, reply = post([ROW], ids=ids)
        (problem,) = reply["detail"]
        assert status == 422
        assert problem["loc"] in (["body", "ids"], ["body", "ids", 0])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(post, encoding):
    assert post(body=json.dumps({"rows": [ROW]}).encode(encoding)) == post([ROW])
