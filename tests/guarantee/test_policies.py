"""Several bounds in one model, against a population whose true rates are known."""

import pickle
import struct
from datetime import UTC, datetime
from hashlib import sha256
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binom
from sklearn.base import clone

import skreject
from skreject import PrecomputedClassifier, RiskThresholdWrapper, decide
from skreject.guarantee._theorem import errors_allowed, find_floor
from tests.guarantee.helpers import (
    ANSWER,
    GROUP,
    OUTPUTS,
    PLACE,
    POPULATION,
    SMOOTH,
    certified,
    sample,
)
from tests.helpers import assert_same_decision

BOTH = {0: 0.05, 1: 0.05}


def true_rates(model, error):
    """Yield each bound's true rate over its level."""
    accepted = decide(model, POPULATION).accepted
    for line in pd.DataFrame(model.certificate_).itertuples():
        rows = (line.subgroup == GROUP) | (line.subgroup is None)
        if line.bound == "max_miss":
            members = np.where(line.label == ANSWER, 1 - error, error)[rows].sum()
            rate = error[rows & accepted & (line.label != ANSWER)].sum() / members
        elif line.bound == "max_wrong":
            rate = (error * accepted)[rows].mean()
        else:
            rows &= accepted & (pd.isna(line.label) or line.label == ANSWER)
            rate = error[rows].mean() if rows.any() else 0
        yield rate / line.level


@pytest.mark.filterwarnings("ignore:No threshold")
@pytest.mark.parametrize(
    ("params", "least"),
    [
        ({"max_risk": BOTH, "by": 2}, 0.02),
        ({"max_risk": None, "max_miss": BOTH, "by": 2}, 0.03),
        ({"max_risk": BOTH, "max_miss": BOTH}, 0.01),
    ],
    ids=["risks", "misses", "both"],
)
def test_all_bounds_hold_together_where_that_is_hardest(params, least):
    # Strict thresholds pass, and then every rate is just above its bound. Were each
    # bound given the whole level, a quarter of the runs would break one of four.
    error = np.select([PLACE < 0.9, PLACE < 0.948], [0, 1], 0.045)
    models = (certified(*sample(3000, error, seed), **params) for seed in range(150))
    broken = np.mean([max(true_rates(model, error)) > 1 for model in models])
    assert least <= broken <= 0.1


def test_risks_and_misses_of_all_subgroups_share_one_level():
    model = certified(*sample(8000), max_risk=BOTH, max_miss={1: 0.05}, by=2)
    # A bound that needs n rows has a budget between .95 ** n and .95 ** (n - 1).
    least = 0.95 ** np.array(model.certificate_.rows_needed)
    assert len(least) == 6
    assert least.sum() <= 0.1 < least.sum() / 0.95


def test_each_class_and_subgroup_gets_about_what_its_bound_allows():
    error = SMOOTH * (1 + GROUP)
    model = certified(*sample(40_000, error), max_risk={0: 0.02, 1: 0.08}, by=2)
    assert all(0.7 < rate <= 1 for rate in true_rates(model, error))
    assert model.threshold_.shape == (2, 2)
    assert model.certificate_.threshold == model.threshold_.ravel().tolist()


@pytest.mark.parametrize("max_risk", [None, 0.05, {"fine": 0.05, "toxic": None}])
def test_a_miss_bound_raises_only_the_other_thresholds(max_risk):
    rng = np.random.default_rng(0)
    toxic = rng.random(80_000) < 0.03
    logit = 2 * (rng.normal(size=len(toxic)) + 2 * toxic - 1) + np.log(0.03 / 0.97)
    y, new = np.where(toxic, "toxic", "fine"), slice(30_000, None)
    model = RiskThresholdWrapper(
        PrecomputedClassifier("logits"),
        max_risk=max_risk,
        max_miss={"toxic": 0.05},
        random_state=0,
    )
    said = model.fit(logit[:30_000], y[:30_000]).predict(logit[new])
    assert 0.02 < (said[toxic[new]] == "fine").mean() <= 0.05
    assert_array_equal(said == "toxic", logit[new] > 0)


def test_a_threshold_is_not_certified_by_a_more_lenient_one():
    # The surest answers of class 0 are bad, and the many good ones after dilute them.
    error = np.where(ANSWER == 0, np.where(PLACE < 0.1, 0.2, 0.02), 0.0)
    # Or the confidence would be refused as backwards.
    error[(ANSWER == 1) & (PLACE > 0.9)] = 0.3
    X, y = sample(20_000, error)
    assert certified(X, y, max_risk=BOTH).coverage_ == 1
    with pytest.warns(UserWarning, match=r"max_risk\[0\]=0.05, every such answer"):
        model = certified(X, y, max_risk=BOTH, max_miss={1: 0.025})
    assert model.threshold_ == pytest.approx([np.inf, X[:, 1].min()], abs=2e-6)


@pytest.mark.parametrize(("n_wrong", "is_even"), [(150, False), (185, True)])
def test_thresholds_that_stand_on_a_floor_need_stronger_evidence(n_wrong, is_even):
    # The miss bound shuts out class 0 at .6. All 2,000 answers of class 1 are at .55,
    # so only the floored chain can take them. It has 1/601 of the other's budget.
    model = certified(*sample(4000), max_risk=0.5)
    kinds = [[0, 0.9, 0], [0, 0.6, 0], [1, 0.55, 0], [1, 0.55, 0]]
    counts = [2500, 300, n_wrong, 2000 - n_wrong]
    model.set_params(max_risk=0.05, max_miss={1: 0.05})
    model.certify(np.repeat(kinds, counts, axis=0), np.repeat([0, 1, 0, 1], counts))
    assert binom.cdf(185, 4500, 0.05) < 0.025 / 5
    assert model.predict(kinds[:3]).tolist() == [0, -1, -1 if is_even else 1]


@pytest.mark.parametrize("n_rows", [40, 100, 400])
def test_the_floor_against_brute_force(n_rows):
    missed = np.random.default_rng(0).integers(12, size=15) * 1.0
    safe = [
        level
        for level in np.arange(-0.5, 13)
        if binom.cdf((missed >= level).sum(), n_rows, 0.05) <= 0.1
    ]
    floor = find_floor(missed, errors_allowed(n_rows, 0.05, 0.1), missed)
    assert_array_equal(missed >= floor, missed >= min(safe, default=np.inf))
    assert (floor == np.inf) == (not safe)


@pytest.mark.parametrize("max_wrong", [0.01, 0.04, 0.2])
def test_a_bound_on_wrong_answers_against_brute_force(max_wrong):
    X, y = sample(1500)
    model = RiskThresholdWrapper(
        OUTPUTS, max_risk=None, max_wrong=max_wrong, veto=lambda X: X[:, 2] == 1
    )
    model.fit(*sample(300, seed=1)).certify(X, y)
    # A vetoed row is one of all rows, and is not answered wrongly.
    options = [(X[:, 1] >= level) & (X[:, 2] == 0) for level in np.unique(X[:, 1])]
    errors = [(rows & (X[:, 0] != y)).sum() for rows in options]
    best = np.argmax(binom.cdf(errors, 1500, max_wrong) <= 0.1)
    assert_array_equal(model.predict(X) != -1, options[best])
    assert isinstance(model.threshold_, float)
    assert (model.certificate_.rows, model.certificate_.errors) == (
        [1500],
        [errors[best]],
    )


@pytest.mark.parametrize("max_wrong", [0.003, 0.04])
@pytest.mark.parametrize("max_risk", [0.05, BOTH])
def test_the_stricter_of_two_bounds_sets_the_threshold(max_risk, max_wrong):
    model = certified(*sample(30_000), max_risk=max_risk, max_wrong=max_wrong)
    assert all(model.certificate_.certified)
    assert 0.7 < max(true_rates(model, SMOOTH)) <= 1


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_risk": BOTH},
        {"max_risk": None, "max_wrong": 0.02},
        {"max_risk": 0.08, "max_miss": {1: 0.02}},
    ],
    ids=str,
)
@pytest.mark.parametrize("worse", [0, 1])
def test_one_threshold_keeps_the_bounds_in_the_worse_subgroup(params, worse):
    error = SMOOTH * (1 + (worse == GROUP))
    model = certified(*sample(30_000, error), by=2, same_threshold=True, **params)
    assert 0.7 < max(true_rates(model, error)) <= 1
    assert_array_equal(*model.threshold_)
    flipped = np.column_stack([POPULATION[:, :2], 1 - GROUP])
    assert_array_equal(model.predict(POPULATION), model.predict(flipped))


def test_one_threshold_needs_no_split_of_delta():
    X, _ = sample(450)
    X[:, 2] = np.arange(450) % 10
    model = certified(*sample(500), by=2, same_threshold=True, max_risk=0.3)
    # Each subgroup has the 45 rows that all of delta takes, and then one has 44.
    assert model.set_params(max_risk=0.05).certify(X, X[:, 0]).coverage_ == 1
    with pytest.warns(UserWarning, match=r"0.9. For max_risk=0.05 in subgroup 9.0"):
        assert model.certify(X[:-1], X[:-1, 0]).coverage_ == 0


def test_the_certificate_records_what_it_was_made_from():
    X, y = sample(800)
    model = certified(*sample(500, seed=1), max_risk=0.2)
    before = datetime.now(UTC).date().isoformat()
    record = pd.DataFrame(model.certify(X, y).certificate_).iloc[0]
    assert before <= record.date <= datetime.now(UTC).date().isoformat()
    assert f"skreject {skreject.__version__}, scikit-learn 1." in record.versions
    rows = sorted(zip(X[:, 1], X[:, 0], y, strict=True))
    packed = b"".join(struct.pack("<3f", *row) for row in rows)
    assert record.digest == sha256(packed).hexdigest()
    assert record.digest in str(model.certificate_)
    assert model.certify(X[::-1], y[::-1]).certificate_.digest == [record.digest]
    y[0] = 1 - y[0]
    assert model.certify(X, y).certificate_.digest != [record.digest]


def test_the_certificate_counts_the_rows_and_outlives_set_params():
    model = certified(*sample(500), max_risk=0.3)
    X, y = sample(6000, seed=1)
    model.set_params(max_risk={0: 0.04, 1: None}, max_miss={0: 0.05}, by=2)
    said, text = model.certify(X, y).predict(X), str(model.certificate_)
    table = pd.DataFrame(model.certificate_).set_index(["subgroup", "bound"])
    for group in 0, 1:
        own, truth = said[X[:, 2] == group], y[X[:, 2] == group]
        risk, miss = table.loc[group, "max_risk"], table.loc[group, "max_miss"]
        assert (risk.rows, risk.errors) == (sum(own == 0), truth[own == 0].sum())
        assert (miss.rows, miss.errors) == (sum(truth == 0), sum(own[truth == 0] == 1))
        assert miss.coverage == np.mean(own[truth == 0] != -1)
    assert text.splitlines()[1].split()[:3] == ["0.0", "max_risk[0]", "0.04"]
    model.set_params(max_risk=0.5, max_miss=None, by=None, confidence_level=0.5)
    model = pickle.loads(pickle.dumps(model))
    assert str(model.certificate_) == text
    assert_array_equal(model.predict(X), said)
    with pytest.raises(ValueError, match="lacks 1"):
        model.set_params(max_risk={0: 0.1}).certify(X, y)
    assert str(model.certificate_) == text


def test_a_small_or_unseen_subgroup_is_named_and_rejected():
    X, y = sample(4000)
    alone = certified(X, y, by=2).certify(X, y)
    X, y = np.vstack([X, [[1, 1, 7]] * 20]), np.append(y, [1] * 20)
    with pytest.warns(UserWarning, match=r"subgroup 7.0, every row .* at least 67 "):
        model = pickle.loads(pickle.dumps(alone)).certify(X, y)
    # It takes none of the others' budget.
    assert model.threshold_.tolist() == [*alone.threshold_, np.inf]
    assert model.certificate_.certified == [True, True, False]
    with pytest.warns(UserWarning, match="subgroups 8, None, so"):
        said = model.predict([[1, 1, group] for group in (0, 7, 8, np.nan)])
    assert said.tolist() == [1, -1, -1, -1]


def test_too_few_rows_of_a_class_shut_the_other_answers():
    X, y = sample(60, 0 * SMOOTH)
    with pytest.warns(UserWarning, match=r"max_miss\[1\].* 45 certifying rows of that"):
        model = certified(X, y, max_risk=None, max_miss={1: 0.05})
    assert_array_equal(model.predict(X), np.where(y == 1, 1, -1))
    assert "not certified" in str(model.certificate_)


@pytest.mark.parametrize(
    ("library", "by"),
    [
        (pd.DataFrame, ["sex", "old"]),
        (lambda c: pd.DataFrame(c).astype({"sex": "category"}), [2, -1]),
        (pl.DataFrame, ("sex", "old")),
        (pa.table, ["sex", "old"]),
        (pd.DataFrame, lambda X: [X["sex"], X["old"]]),
    ],
)
def test_subgroups_and_classes_as_users_hold_them(library, by):
    X, y = sample(8000)
    old, names = np.arange(len(y)) % 2, np.array(["yes", "no"])
    numbered = np.column_stack([X[:, :2], 2 * X[:, 2] + old])
    expected = decide(certified(numbered, y, max_risk={0: 0.1, 1: 0.2}, by=2), numbered)
    frame = library(
        {
            "answer": names[X[:, 0].astype(int)].tolist(),
            "confidence": X[:, 1],
            "sex": [["f", None][int(k)] for k in X[:, 2]],
            "old": old == 1,
        }
    )
    model = RiskThresholdWrapper(
        clone(OUTPUTS).set_params(classes=None),
        max_risk={"yes": 0.1, "no": 0.2},
        by=by,
        random_state=0,
    ).fit(frame, names[y])
    assert model.subgroups_ == list(product(["f", None], [False, True]))
    vars(expected)["label"] = names[expected.label]
    assert_same_decision(decide(model, frame), expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_risk": {0: 0.1}}, "must list every class, and lacks 1"),
        ({"max_risk": {"0": 0.1, "1": 0.1}}, "lists '0', '1', but the model's"),
        ({"max_risk": {0: 5, 1: 0.1}}, r"max_risk\[0\] must be between 0 and 1"),
        ({"max_risk": {0: None, 1: None}}, "nothing to certify"),
        ({"max_miss": 0.05}, "max_miss must be None or a dict"),
        ({"max_miss": {2: 0.05}}, "max_miss lists 2"),
        ({"max_wrong": {1: 0.05}}, "max_wrong must be"),
        ({"max_wrong": 1.0}, "max_wrong must be"),
        ({"same_threshold": "yes"}, "same_threshold must be"),
        ({"by": "sex"}, "asks for the column 'sex', but X has shape"),
        ({"by": ["f", "m", "f"]}, "names of columns, not their values"),
        ({"by": lambda X: X[:5, 2]}, "an entry for each of the 1500 rows"),
        ({"by": lambda X: np.arange(len(X))}, "1,500 subgroups.*limit is 1,000"),
    ],
)
def test_a_bad_policy_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        certified(*sample(1500), **params)
