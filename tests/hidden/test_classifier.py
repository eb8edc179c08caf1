"""HiddenClassClassifier, on simulations whose truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from skreject import HiddenClassClassifier, decide
from skreject.hidden import _study
from tests.helpers import overlapping
from tests.hidden.helpers import blobs, centres


def true_states(X, share=0.3):
    n_known = X.shape[1] - 1
    prior = [*[(1 - share) / n_known] * n_known, share]
    return softmax(X @ centres(n_known) + np.log(prior), axis=1)


@pytest.mark.parametrize(
    ("n_rows", "mix"),
    [
        (900, (0.5, 0.5)),
        (1200, (0.2, 0.8)),
        (900, (0.25, 0.25, 0.25, 0.25)),
        (900, (0.5, 0.5, 0.0)),
        (2500, (0.5, 0.5)),  # On landmarks.
    ],
    ids=str,
)
def test_it_comes_close_to_the_truth(n_rows, mix):
    (X, y, truth), (new, _, new_truth) = blobs(n_rows, mix), blobs(4000, mix, seed=1)
    model, states = HiddenClassClassifier().fit(X, y), true_states(new)
    best = (states.argmax(axis=1) == new_truth % (len(mix) + 1)).mean()
    assert (model.predict(new) == new_truth).mean() > best - 0.025
    assert np.abs(model.predict_hidden_proba(new) - states[:, -1]).mean() < 0.05
    labels = states[:, :-1] + np.outer(states[:, -1], mix)
    assert np.abs(model.predict_proba(new) - labels).mean() < 0.04
    assert model.hidden_share_ == pytest.approx((truth == -1).mean(), abs=0.04)
    assert model.label_mix_ == pytest.approx(mix, abs=0.07)
    assert ((model.hidden_proba_ > 0.5) == (truth == -1)).mean() > 0.95


X, y, TRUTH = blobs(500, share=0.4)
MODEL = HiddenClassClassifier().fit(X, y)


def test_it_finds_the_class():
    assert MODEL.found_ is True
    assert MODEL.evidence_ > 2.5


def test_it_rejects_where_the_hidden_class_is_likeliest():
    hidden, decision = MODEL.predict_hidden_proba(X), decide(MODEL, X)
    assert not decision.accepted[hidden > 1 / 2].any()
    assert decision.accepted[hidden < 1 / 3].all()
    assert_array_equal(decision.accepted, decision.confidence >= 0)


def test_a_label_that_does_not_fit_its_place_raises_the_suspicion():
    row = np.abs(np.where(TRUTH == 0, MODEL.hidden_proba_, 1) - 0.05).argmin()
    flipped = HiddenClassClassifier(gamma=MODEL.gamma_, alpha=MODEL.alpha_)
    flipped.fit(X, np.where(np.arange(len(y)) == row, 1, y))
    assert flipped.hidden_proba_[row] > 5 * MODEL.hidden_proba_[row]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "kind", ["even noise", "one-sided noise", "overlap", "nothing"]
)
def test_no_class_is_found_where_there_is_none(kind, seed):
    rows, labels, _ = blobs(400, seed=seed, share=0)
    draw = np.random.default_rng(seed + 9).random(400)
    if kind == "overlap":
        rows, labels = overlapping(400, seed=seed)
        rows = rows[:, :2]
    flips = {"even noise": 0.15, "one-sided noise": 0.3 * labels, "nothing": 0.5}
    labels = np.where(draw < flips.get(kind, 0), 1 - labels, labels)
    # A sharp kernel lets neighbours vouch for each other, if anything does.
    for model in HiddenClassClassifier(), HiddenClassClassifier(gamma=5.0, alpha=0.03):
        assert not model.fit(rows, labels).found_


@pytest.mark.parametrize("n_wrong", [1, 15, 30])
def test_wrong_labels_in_one_class_do_not_get_it_rejected(n_wrong):
    labels = np.arange(300) % 2
    rows = np.random.default_rng(0).normal(size=(300, 2)) + 5 * labels[:, None]
    given = np.where(np.arange(300) < 2 * n_wrong, 1, labels)
    assert (
        HiddenClassClassifier().fit(rows, given).predict(rows) == labels
    ).mean() > 0.9


def test_a_standard_error_that_collapses_is_no_evidence():
    rng = np.random.default_rng(13)
    bit = rng.integers(2, size=(600, 1))
    assert (
        not HiddenClassClassifier().fit(bit, bit[:, 0] ^ (rng.random(600) < 0.1)).found_
    )
    rng = np.random.default_rng(7)
    rows = rng.normal(size=(400, 2))
    labels = (rows[:, 0] > 0) ^ (rng.random(400) < 0.1)
    assert (
        not HiddenClassClassifier().fit(rows, labels, np.r_[1000, np.ones(399)]).found_
    )
    with pytest.warns(UserWarning, match="too few clusters"):
        model = HiddenClassClassifier().fit(X, y, groups=np.arange(len(y)) % 2)
    assert not model.found_


def test_a_class_under_one_label_is_invisible():
    assert not HiddenClassClassifier().fit(*blobs(500, (0, 1))[:2]).found_


def test_weights_say_whose_share_is_meant():
    weights = np.where(TRUTH == -1, 0.25, 1.0)
    model = HiddenClassClassifier().fit(X, y, weights)
    share = np.average(TRUTH == -1, weights=weights)
    assert model.hidden_share_ == pytest.approx(share, abs=0.03)


def test_the_scale_of_the_weights_adds_no_evidence():
    model = HiddenClassClassifier().fit(X, y, np.full(len(y), 1000.0))
    assert model.evidence_ == pytest.approx(MODEL.evidence_)


def test_rows_without_weight_are_rated_but_do_not_count():
    extra, labels, truth = blobs(100, seed=2)
    labels[0] = 7
    model = HiddenClassClassifier()
    model.fit(np.vstack([extra, X]), np.r_[labels, y], np.arange(600) >= 100)
    assert_allclose(model.hidden_proba_[100:], MODEL.hidden_proba_)
    assert ((model.hidden_proba_[:100] > 0.5) == (truth == -1)).mean() > 0.9


def test_groups_keep_repeat_visits_from_vouching_for_each_other():
    patient = np.arange(1200) // 3
    visits = X[patient] + 0.01 * np.random.default_rng(0).normal(size=(1200, 3))
    model = HiddenClassClassifier().fit(visits, y[patient], groups=patient)
    assert model.found_
    assert model.hidden_share_ == pytest.approx(0.4, abs=0.05)
    assert model.fit(visits, y[patient]).hidden_share_ < 0.3


@pytest.mark.parametrize(
    "change", [sparse.csr_matrix, lambda rows: 1e-6 * rows, lambda rows: rows + 1e7]
)
def test_the_form_the_unit_and_the_origin_change_nothing(change):
    model = HiddenClassClassifier().fit(change(X), y)
    for rows in change(X), sparse.csr_array(change(X)):
        found = model.predict_hidden_proba(rows)
        assert_allclose(found, MODEL.predict_hidden_proba(X), atol=1e-3)


def test_a_row_far_beyond_all_others_gets_an_answer():
    proba = MODEL.predict_proba([[1e3, 0, 0], [1e308, -1e308, 0]])
    assert_allclose(proba[1], proba[0])


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(ValueError, match="too large to square"):
        HiddenClassClassifier().fit(X * 1e200, y)
    with pytest.raises(ValueError, match="groups has 1 group"):
        HiddenClassClassifier().fit(X, y, groups=np.zeros(len(y)))
    with pytest.raises(ValueError, match="alpha=1e-30 is too small"):
        HiddenClassClassifier(gamma=1e-6, alpha=1e-30).fit(X, y)
    monkeypatch.setattr(_study, "_MOST_CELLS", 900)
    with pytest.raises(ValueError, match="With 2 classes the limit is 300 rows"):
        HiddenClassClassifier().fit(X, y)
