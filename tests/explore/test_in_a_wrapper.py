"""A learner inside a wrapper buys no more than it would alone."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.naive_bayes import GaussianNB

from skreject import (
    CachedOracle,
    CoverageThresholdWrapper,
    ExploratoryLearner,
    LearnedConfidence,
    NoveltyDetector,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.explore.helpers import (
    DIAGNOSES,
    TABLE,
    VISITS,
    WITH_IDS,
    TableLab,
    fill_orders,
)
from tests.explore.helpers import Lab as LoggingLab
from tests.explore.helpers import buyer as logged_buyer
from tests.explore.helpers import y as logged_y
from tests.helpers import assert_same_decision, name

pytestmark = pytest.mark.filterwarnings(
    "ignore:There is one layer", "ignore:Next to every row"
)
WRAPPERS = [
    CoverageThresholdWrapper(None),
    CoverageThresholdWrapper(None, cv=2),
    RiskThresholdWrapper(None, max_risk=0.3),
    RejectOptionClassifier(None, confidence=LearnedConfidence(GaussianNB(), cv=2)),
]


def buyer(oracle, **params):
    layer = RejectOptionClassifier(GaussianNB(), cost=0.3, calibration=None)
    settings = {"candidates": ["strong"], "selection": "train", "accept_accuracy": 0.9}
    return ExploratoryLearner(layer, oracle=oracle, id_column="id", **settings | params)


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=name)
def test_without_a_seed_it_finishes_with_a_lab_that_answers_later(wrapper, tmp_path):
    store = CachedOracle(None, tmp_path / "lab.db")
    model = clone(wrapper).set_params(estimator=buyer(store, budget=60))
    _, sheets = fill_orders(store, TableLab(), lambda: model.fit(VISITS, DIAGNOSES))
    assert len(sheets) < 10


def test_a_seed_that_moves_on_is_refused_before_any_order(tmp_path):
    learner = buyer(CachedOracle(None, tmp_path / "lab.db"))
    model = CoverageThresholdWrapper(learner, random_state=np.random.RandomState(0))
    with pytest.raises(ValueError, match="None or an integer for a lab that answers"):
        model.fit(VISITS, DIAGNOSES)


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=name)
def test_no_cell_is_bought_twice_in_one_fit(wrapper):
    lab = TableLab()
    learner = buyer(lab, budget=300)
    model = clone(wrapper).set_params(estimator=learner).fit(VISITS, DIAGNOSES)
    assert 0 < len(lab.sold) == len(set(lab.sold))
    assert model.estimator is learner
    assert model.estimator_.oracle is learner.oracle is lab
    assert b"CachedOracle" not in pickle.dumps(model)


def test_nor_by_folds_in_other_processes(tmp_path):
    log = tmp_path / "log"
    learner = logged_buyer(LoggingLab(log), selection="train")
    CoverageThresholdWrapper(learner, cv=2, n_jobs=2).fit(WITH_IDS[:600], logged_y)
    sold = log.read_text().split()
    assert 0 < len(sold) == len(set(sold))


@pytest.mark.parametrize("wrapper", WRAPPERS[::2], ids=name)
def test_without_its_oracle_it_is_served_in_two_steps(wrapper):
    lab = TableLab()
    model = clone(wrapper).set_params(estimator=buyer(lab), veto=NoveltyDetector())
    expected = decide(model.fit(VISITS, DIAGNOSES), VISITS)
    model.set_params(estimator__oracle=None)
    lab.sold.clear()
    needed = model.estimator_.required_features(VISITS)
    (test,) = model.estimator_.selected_
    request = VISITS.assign(**{test: TABLE[test].where(needed == test)})
    assert_same_decision(decide(model, request), expected)
    assert not lab.sold


def test_one_learners_oracle_is_not_given_to_another():
    labs = TableLab(), TableLab()
    voters = [(f"l{k}", buyer(lab, reject_label=None)) for k, lab in enumerate(labs)]
    model = CoverageThresholdWrapper(
        VotingClassifier(voters), confidence=lambda _, X: X.seen.abs().to_numpy()
    ).fit(VISITS, DIAGNOSES)
    with pytest.raises(ValueError, match="several fitted learners"):
        model.set_params(estimator__l0__oracle=TableLab())
    assert model.estimator_.estimators_[1].oracle is labs[1]
