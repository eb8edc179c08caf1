import pickle
import shutil

import joblib
import numpy as np
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

import skreject
from skreject import (
    CachedOracle,
    CoverageThresholdWrapper,
    Decision,
    LearnedConfidence,
    NoveltyDetector,
    RejectOptionClassifier,
    RiskMonitor,
    RiskThresholdWrapper,
)
from skreject.metrics import make_rejection_scorer
from skreject.serve import load
from tests.explore.helpers import learner
from tests.helpers import (
    ROOT,
    as_loaded_from_0_1,
    is_noisy,
    name,
    opening_old_pickles,
    overlapping,
    run_python,
)
from tests.serve.helpers import in_process
from tests.stored.make import NEW_RECORDS, X_NEW, answers, fit_models, make_plan
from tests.stored.make_more import NEW_DATED, scores

STORED = ROOT / "tests/stored"
VERSIONS = sorted(STORED.glob("*/models.pkl"))
RELOAD = """
import os, pickle, sys, joblib
from tests.stored.make import X_NEW, answers
os.chdir(sys.argv[1])
def answer(models):
    return {name: answers(model, X_NEW) for name, model in models.items()}
with open("models.pkl", "rb") as file:
    results = [answer(pickle.load(file))]
heavy = {"numba", "cvxopt", "matplotlib"} & set(sys.modules)
assert not heavy, heavy
results.append(answer(joblib.load("models.joblib", mmap_mode="r")))
import skops.io
unknown = skops.io.get_untrusted_types(file="models.skops")
expected = "skreject.", "sklearn.", "scipy.sparse."
trusted = [name for name in unknown if name.startswith((*expected, "tests.helpers."))]
results.append(answer(skops.io.load("models.skops", trusted=trusted)))
joblib.dump(results, "results")
"""


def assert_same_answers(found, expected):
    # Version 0.1 gave no reason.
    for field in {"label", "accepted", "predicted", "reason"} & set(expected):
        assert_array_equal(found[field], expected[field], strict=True)
    for field in "accept_proba", "confidence":
        assert_allclose(found[field], expected[field], atol=1e-9)


def test_a_new_process_gives_the_same_answers_without_heavy_imports(tmp_path):
    models = fit_models()
    moons, labels = make_moons(400, noise=0.1, random_state=0)
    trees = RejectOptionClassifier(
        LogisticRegression(), confidence=LearnedConfidence(random_state=0)
    )
    models["trees"] = trees.fit(np.hstack([moons, moons]), labels)
    assert trees.confidence_.model_.trees_ is not None
    X, y = overlapping()
    for method in "auto", "sigmoid", "isotonic", "temperature":
        models[method] = RejectOptionClassifier(LinearSVC(), calibration=method).fit(
            X, y
        )
    (tmp_path / "models.pkl").write_bytes(pickle.dumps(models))
    joblib.dump(models, tmp_path / "models.joblib")
    skops.io.dump(models, tmp_path / "models.skops")
    run_python(RELOAD, tmp_path)
    for results in joblib.load(tmp_path / "results"):
        for key, model in models.items():
            assert_same_answers(results[key], answers(model, X_NEW))


def test_this_version_has_stored_models():
    release = ".".join(skreject.__version__.split(".")[:2])
    assert release in [path.parent.name for path in VERSIONS]


@pytest.fixture
def _old_pickles():
    with opening_old_pickles():
        yield


@pytest.mark.usefixtures("_old_pickles")
def test_calibrations_and_fresh_coins_of_version_0_1():
    path = STORED / "more-of-0.1.pkl"
    X, calibrated, random_ties = pickle.loads(path.read_bytes())
    for method, (model, expected) in calibrated.items():
        assert model.calibration_ == method
        # Version 0.1 stored scikit-learn's own calibrators. From 1.10 it feeds them
        # log-odds, so only the scikit-learn that wrote them gives the same answers.
        if Version(sklearn.__version__) < Version("1.10.dev0"):
            assert_same_answers(answers(model, X), expected)
    assert 0.7 < (random_ties.predict(np.tile(X[0], (2000, 1))) != -1).mean() < 0.9


@pytest.mark.parametrize("path", VERSIONS, ids=lambda path: path.parent.name)
@pytest.mark.usefixtures("_old_pickles")
def test_what_earlier_versions_stored_still_opens(path, tmp_path, monkeypatch):
    X, stored, oracle = pickle.loads(path.read_bytes())
    for model, expected in stored.values():
        assert_same_answers(answers(model, X), expected)
        assert repr(clone(model)) == repr(model)
    assert stored["chow"][0].calibration_ is stored["chow"][0].veto_ is None
    risk, (rows, labels) = stored["risk"][0], overlapping()
    assert (risk.certificate_ is None) == (path.parent.name == "0.1")
    risk.set_params(max_risk={"home": 0.3, "icu": 0.3}, by=is_noisy)
    assert all(risk.certify(rows, risk.classes_[labels]).certificate_.certified)
    shutil.copy(path.with_name("purchases.db"), tmp_path)
    monkeypatch.chdir(tmp_path)
    assert oracle("panel", ["7", 7]).tolist() == [[0.1, 3.0], [1.5, -2.0]]
    assert oracle.spent == 5


@pytest.mark.parametrize("path", VERSIONS, ids=lambda path: path.parent.name)
@pytest.mark.usefixtures("_old_pickles")
def test_what_earlier_versions_stored_can_be_served(path):
    X, stored, _ = pickle.loads(path.read_bytes())
    for key, (model, expected) in stored.items():
        post = in_process(model)
        status, reply = post(X.tolist())
        assert status == post.get("/model")[0] == 200, key
        assert [each["accepted"] for each in reply] == expected["accepted"].tolist()
        assert [each["best_guess"] for each in reply] == expected["label"].tolist()


@pytest.mark.usefixtures("_old_pickles")
def test_a_false_certificate_of_version_0_2_rejects_until_it_is_renewed():
    path = STORED / "false-certificate-of-0.2.pkl"
    with pytest.warns(UserWarning, match=r"max_miss\[1\]=0.05 has .* certify it again"):
        model = pickle.loads(path.read_bytes())
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.predict([[0.0], [1.0]]).tolist() == [-1, -1]
        assert not each.certified_
        assert not any(each.certificate_.certified)
        assert "Nothing was certified" in repr(each.certificate_)
    proba = np.repeat([0.0, 0.0, 1.0], [400, 100, 500])
    model.certify(proba, np.repeat([0, 1], [400, 600]))
    assert pickle.loads(pickle.dumps(model)).predict([[0.0], [1.0]]).tolist() == [-1, 1]


@pytest.mark.parametrize("version", ["0.3", "0.4"])
@pytest.mark.usefixtures("_old_pickles")
def test_a_stored_plan_and_error_budget_can_be_continued(version):
    folder = STORED / version
    model, pool, is_right, plan = pickle.loads((folder / "plan.pkl").read_bytes())
    assert model.fit(pool[plan.rows], is_right[plan.rows], plan=plan).certified_

    X, stored, _ = pickle.loads((folder / "models.pkl").read_bytes())
    budget, _ = stored["error budget"]
    debt = budget.debt_
    wrong = budget.classes_[::-1][budget.predict_proba(X[:3]).argmax(axis=1)]
    budget.update(X[:3], wrong, [True] * 3)
    assert budget.debt_ == pytest.approx(debt + 3 * (1 - budget.max_risk))


@pytest.mark.usefixtures("_old_pickles")
def test_a_plan_of_version_0_3_needs_a_veto_if_it_had_one():
    path = STORED / "0.3/plan-with-a-veto.pkl"
    model, pool, plan = pickle.loads(path.read_bytes())
    rows = pool[plan.rows], np.ones(len(plan.rows), dtype=bool)
    assert model.fit(*rows, plan=plan).certified_
    with pytest.raises(ValueError, match="made with another veto"):
        model.set_params(veto=None).fit(*rows, plan=plan)


@pytest.mark.usefixtures("_old_pickles")
def test_a_plan_in_rounds_of_version_0_4_can_be_continued():
    path = STORED / "rounds-of-0.4.pkl"
    model, pool, is_right, plan, expected = pickle.loads(path.read_bytes())
    assert 0 < model.tie_proba_ < 1
    again = clone(model).fit(pool[plan.rows], is_right[plan.rows], plan=plan)
    for each in model, again:
        assert_same_answers(answers(each, pool), expected)
    plan = plan.extend(model, 240)
    model.fit(pool[plan.rows], is_right[plan.rows], plan=plan)
    assert model.coverage_ > again.coverage_


@pytest.mark.parametrize("version", ["0.2", "0.3", "0.4"])
@pytest.mark.usefixtures("_old_pickles")
def test_a_stored_monitor_and_detector(version):
    path = STORED / version / "others.pkl"
    monitor, detector, scores = pickle.loads(path.read_bytes())
    assert_allclose(detector.score_samples(NEW_RECORDS), scores)
    whole = clone(monitor).update(["icu"] * 4, ["home", "icu", "reject", "home"])
    assert monitor.update(["icu"], ["home"]).evidence_ == pytest.approx(whole.evidence_)


@pytest.mark.parametrize("version", ["0.3", "0.4"])
@pytest.mark.usefixtures("_old_pickles")
def test_the_rarer_stored_models(version):
    more = pickle.loads((STORED / version / "more.pkl").read_bytes())
    for model, expected in more["models"].values():
        assert_same_answers(answers(model, X_NEW), expected)
    search, _ = more["models"]["search with our scorer"]
    assert scores(search) == pytest.approx(more["scores"])
    detector, expected = more["detector"]
    assert_allclose(detector.score_samples(NEW_DATED), expected)
    _, expected = more["models"]["guarantee on a score"]
    decision = vars(more["decision"]) | {"predicted": expected["predicted"]}
    assert_same_answers(decision, expected)


def load_skops(path):
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


@pytest.mark.parametrize(
    ("file", "load"), [("models.joblib", joblib.load), ("models.skops", load_skops)]
)
@pytest.mark.parametrize(("version", "n_models"), [("0.3", 28), ("0.4", 29)])
@pytest.mark.usefixtures("_old_pickles")
def test_the_stored_joblib_and_skops_files(file, load, version, n_models):
    stored = load(STORED / version / file)
    assert len(stored) == n_models
    for model, expected in stored.values():
        assert_same_answers(answers(model, X_NEW), expected)


@pytest.mark.parametrize(
    "model",
    [
        RejectOptionClassifier(GaussianNB(), calibration="sigmoid"),
        RejectOptionClassifier(LinearSVC(), calibration="auto"),
        CoverageThresholdWrapper(GaussianNB(), cv=3),
        learner(candidates=[2, 3], selection="train"),
    ],
    ids=name,
)
def test_a_model_does_not_grow_with_its_training_set(model):
    small, large = (
        len(pickle.dumps(clone(model).fit(*overlapping(n)))) for n in (1000, 10_000)
    )
    assert large < small + 100


def test_a_guarantee_stops_growing_at_a_thousand_tuning_rows():
    model = RiskThresholdWrapper(GaussianNB(), max_risk=0.2)
    small, large = (
        len(pickle.dumps(model.fit(*overlapping(n)))) for n in (70_000, 200_000)
    )
    assert large < small + 100 < 50_000


def test_a_decision_of_version_0_1_gets_its_reasons():
    decision = Decision(*np.array([[0, 1]] * 6))
    assert as_loaded_from_0_1(decision, "reason").reason.tolist() == ["uncertain", ""]


@pytest.mark.usefixtures("_old_pickles")
def test_the_server_trusts_the_old_names_in_a_skops_file():
    ours = ["tests.helpers.is_noisy", "tests.helpers.noise_costs"]
    stored = load(STORED / "0.3/models.skops", ours)
    for model, expected in stored.values():
        assert_same_answers(answers(model, X_NEW), expected)


@pytest.mark.parametrize("path", VERSIONS, ids=lambda path: path.parent.name)
@pytest.mark.usefixtures("_old_pickles")
def test_a_loaded_model_is_a_current_one(path):
    X, stored, _ = pickle.loads(path.read_bytes())
    current = fit_models()
    for key, (model, expected) in stored.items():
        lacking = vars(current[key]).keys() - dir(model)
        assert not lacking or isinstance(model, GridSearchCV), (key, lacking)
        again = pickle.dumps(model)
        assert b"_migrations" not in again
        assert_same_answers(answers(pickle.loads(again), X), expected)


@pytest.mark.usefixtures("_old_pickles")
@pytest.mark.parametrize("version", ["0.2", "0.3"])
def test_an_old_calibration_has_the_users_classifier_beside_its_map(version):
    _, stored, _ = pickle.loads((STORED / version / "models.pkl").read_bytes())
    cascade, _ = stored["cascade"]
    assert b"ProbabilityMap" in pickle.dumps(cascade)
    assert set(map(type, cascade.estimators_)) <= {GaussianNB, Pipeline}
    assert "Digest of the certifying rows" in repr(stored["policy"][0].certificate_)


def test_old_names_resolve_in_a_process_that_has_not_imported_us():
    code = (
        "import pickle\n"
        "found = pickle.loads(b'cskreject._core.decision\\nDecision\\n.')\n"
        "import skreject\n"
        "assert found is skreject.Decision"
    )
    assert run_python(code).returncode == 0


def test_all_that_users_store_has_a_number_and_a_later_one_is_refused(tmp_path):
    model, _, _, plan = make_plan()
    storable = [
        *fit_models().values(),
        *(model, model.estimator, plan, LearnedConfidence(), make_rejection_scorer()),
        *(RiskMonitor(), NoveltyDetector(), CachedOracle(None, tmp_path / "lab.db")),
    ]
    for each in storable:
        if not type(each).__module__.startswith("skreject."):
            continue
        state = each.__getstate__()
        assert state["_skreject_format"] == 4
        with pytest.raises(ValueError, match=r"format 5, .* Upgrade skreject"):
            object.__new__(type(each)).__setstate__(state | {"_skreject_format": 5})
