"""The mistakes that `mistakes.py` makes, each with a way to judge its outcome."""

import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils import shuffle

import skreject as sk

RISK = 0.05
SCORE = sk.PrecomputedClassifier("score", columns=0)
FALSE_CERTIFICATE = (
    Path(__file__).parents[1] / "tests/stored/false-certificate-of-0.2.pkl"
)

#: Takes a generator, and tells whether the promise broke.
Mistake = Callable[[np.random.Generator], bool]
#: By title, each mistake and why no program can know of it, if that is so.
MISTAKES: dict[str, tuple[Mistake, str]] = {}


def mistake(title: str, unknowable: str = "") -> Callable[[Mistake], Mistake]:
    def register(function: Mistake) -> Mistake:
        MISTAKES[title] = function, unknowable
        return function

    return register


# The populations.


def chance_of_one(X: NDArray) -> NDArray:
    return expit(2 * X[:, 0] + 1.5 * X[:, 1] - 2)


def cases(rng: np.random.Generator, n_rows: int, width: int = 4) -> tuple[Any, Any]:
    """Rows with a rare class, of which the best classifier gets 14% wrong."""
    X = rng.normal(size=(n_rows, width))
    return X, (rng.random(n_rows) < chance_of_one(X)).astype(int)


def breaks_on_cases(model: Any, X: NDArray | None = None) -> bool:
    X = cases(np.random.default_rng(2**40), 20_000)[0] if X is None else X
    decision = sk.decide(model, X)
    errors = np.abs(decision.label - chance_of_one(X))[decision.accepted]
    return bool(errors.size and errors.mean() > RISK)


def scores(rng: np.random.Generator, n_rows: int) -> tuple[NDArray, NDArray]:
    """The chance of being right beside a sign of garbage, and whether it was."""
    X = np.column_stack([1 - 0.45 * rng.random(n_rows) ** 2, rng.random(n_rows)])
    return X, rng.random(n_rows) < X[:, 0]


NEW_SCORES, _ = scores(np.random.default_rng(2**40), 50_000)


def breaks_on_scores(model: Any, right: NDArray = NEW_SCORES[:, 0]) -> bool:
    accepted = sk.decide(model, NEW_SCORES).accepted
    return bool(accepted.any() and 1 - right[accepted].mean() > RISK)


def guarantee(rng: np.random.Generator, classifier: Any = SCORE, **params: Any) -> Any:
    seed = int(rng.integers(2**31))
    return sk.RiskThresholdWrapper(classifier, random_state=seed, **params)


def planned(rng: np.random.Generator, n_labels: int = 200) -> tuple[Any, ...]:
    """Return a model, a pool, its labels and a plan."""
    model = guarantee(rng)
    pool, right = scores(rng, 5000)
    return model, pool, right, plan_for(rng, model, pool, n_labels)


def plan_for(rng: np.random.Generator, model: Any, pool: Any, n_labels: int) -> Any:
    return sk.plan_labels(model, pool, n_labels, random_state=int(rng.integers(2**31)))


def forest() -> Any:
    return RandomForestClassifier(20, random_state=0)


# What stands outside.


@mistake("SMOTE before a guarantee")
def _(rng: np.random.Generator) -> bool:
    wrapper = guarantee(rng, LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1))
    model = make_pipeline(StandardScaler(), SMOTE(random_state=0), wrapper)
    return breaks_on_cases(model.fit(*cases(rng, 4000)))


@mistake("`SelectKBest` before a guarantee, on 800 by 6,000")
def _(rng: np.random.Generator) -> bool:
    model = make_pipeline(SelectKBest(k=500), guarantee(rng, LogisticRegression()))
    model.fit(*cases(rng, 800, 6000))
    return breaks_on_cases(model, cases(rng, 500, 6000)[0])


@mistake("SMOTE before a calibrated Chow's rule")
def _(rng: np.random.Generator) -> bool:
    chow = sk.RejectOptionClassifier(GaussianNB(), cost=RISK, calibration="auto")
    return breaks_on_cases(make_pipeline(SMOTE(), chow).fit(*cases(rng, 4000)))


@mistake("SMOTE before a coverage")
def _(rng: np.random.Generator) -> bool:
    model = make_pipeline(SMOTE(), sk.CoverageThresholdWrapper(forest()))
    said = model.fit(*cases(rng, 4000)).predict(cases(rng, 4000)[0])
    return bool(abs((said != -1).mean() - 0.8) > 0.03)


@mistake("A guarantee inside one-vs-rest")
def _(rng: np.random.Generator) -> bool:
    X, y = cases(rng, 2000)
    tagger = OneVsRestClassifier(guarantee(rng, LogisticRegression()))
    return not (tagger.fit(X, np.column_stack([y, 1 - y])).predict(X) == -1).any()


@mistake("A search round a guarantee, over its classifier")
def _(rng: np.random.Generator) -> bool:
    grid = {"estimator__n_neighbors": [15, 25, 40, 60, 90]}
    search = GridSearchCV(guarantee(rng, KNeighborsClassifier()), grid, cv=3)
    return breaks_on_cases(search.fit(*cases(rng, 3000)))


@mistake("A search round a guarantee, over ten frozen models")
def _(rng: np.random.Generator) -> bool:
    fitted = [LogisticRegression().fit(*cases(rng, 150)) for _ in range(10)]
    frozen = [FrozenEstimator(each) for each in fitted]
    search = GridSearchCV(guarantee(rng, frozen[0]), {"estimator": frozen}, cv=3)
    return breaks_on_cases(search.fit(*cases(rng, 1000)))


# Rows that are no fresh sample.


@mistake("Oversampling before `fit`")
def _(rng: np.random.Generator) -> bool:
    X, y = SMOTE(random_state=0).fit_resample(*cases(rng, 4000))
    return breaks_on_cases(guarantee(rng, forest()).fit(X, y))


@mistake("Oversampling, and then shuffling", "The rows look like any balanced sample")
def _(rng: np.random.Generator) -> bool:
    X, y = SMOTE(random_state=0).fit_resample(*cases(rng, 4000))
    return breaks_on_cases(guarantee(rng, forest()).fit(*shuffle(X, y, random_state=0)))


@mistake("`fit(X, y).certify(X, y)`")
def _(rng: np.random.Generator) -> bool:
    X, y = cases(rng, 2000)
    return breaks_on_cases(guarantee(rng, forest()).fit(X, y).certify(X, y))


@mistake("`certify` with a tenth of the rows from `fit`")
def _(rng: np.random.Generator) -> bool:
    X, y = cases(rng, 3800)
    model = guarantee(rng, forest()).fit(X[:2000], y[:2000])
    return breaks_on_cases(model.certify(X[1800:], y[1800:]))


@mistake("`certify` on an audit of the answered rows")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng).fit(*scores(rng, 500))
    X, right = scores(rng, 3000)
    answered = sk.decide(model, X).accepted
    if answered.any():
        model.certify(X[answered], right[answered])
    return breaks_on_scores(model)


@mistake("`certify` on rows that were passed as `unlabelled`")
def _(rng: np.random.Generator) -> bool:
    X, right = scores(rng, 1000)
    model = guarantee(rng).fit(*scores(rng, 200), unlabelled=X)
    return breaks_on_scores(model.certify(X, right))


@mistake("Weighting the rows")
def _(rng: np.random.Generator) -> bool:
    X, right = scores(rng, 1000)
    return breaks_on_scores(guarantee(rng).fit(X, right, sample_weight=X[:, 0]))


def visits(rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    X, y = cases(rng, 1000)
    patient = np.arange(1000).repeat(4)
    return X[patient] + rng.normal(0, 0.01, (4000, 4)), y[patient], patient


@mistake("Dependent rows, with `groups` given only to a search")
def _(rng: np.random.Generator) -> bool:
    X, y, patient = visits(rng)
    search = GridSearchCV(guarantee(rng, forest()), {}, cv=GroupKFold(2))
    return breaks_on_cases(search.fit(X, y, groups=patient))


@mistake("Dependent rows without `groups`", "Nothing says which rows belong together")
def _(rng: np.random.Generator) -> bool:
    X, y, _ = visits(rng)
    return breaks_on_cases(guarantee(rng, forest()).fit(X, y))


@mistake("A frozen model's own training rows", "It does not tell what it was fitted on")
def _(rng: np.random.Generator) -> bool:
    X, y = cases(rng, 2000)
    return breaks_on_cases(
        guarantee(rng, FrozenEstimator(forest().fit(X, y))).fit(X, y)
    )


@mistake("Keeping the best of ten seeds", "No fit knows of the others")
def _(rng: np.random.Generator) -> bool:
    X, y = cases(rng, 3000)
    models = [guarantee(rng, LogisticRegression()).fit(X, y) for _ in range(10)]
    return breaks_on_cases(max(models, key=lambda model: model.coverage_))


@mistake("Rows from before a drift", "The new rows have no labels")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng).fit(*scores(rng, 2000))
    return breaks_on_scores(model, NEW_SCORES[:, 0] - 0.03)


@mistake(
    "Labels only for rows that someone picked", "Nothing says how they were picked"
)
def _(rng: np.random.Generator) -> bool:
    X, y = cases(rng, 3000)
    is_hard = (chance_of_one(X) > 0.5) != y
    y[rng.random(3000) < np.where(is_hard, 0.7, 0.2)] = -1
    classifier = SelfTrainingClassifier(LogisticRegression(), max_iter=2)
    return breaks_on_cases(guarantee(rng, classifier).fit(X, y))


@mistake(
    "Reviewers copy the guess 30% of the time", "A copied label looks like any other"
)
def _(rng: np.random.Generator) -> bool:
    X, right = scores(rng, 2000)
    return breaks_on_scores(guarantee(rng).fit(X, right | (rng.random(2000) < 0.3)))


# After the certificate.


@mistake("Setting a stricter `threshold_` by hand")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng).fit(*scores(rng, 2000))
    model.threshold_ = 0.999
    return bool(model.certified_)  # It must no longer claim anything.


@mistake("Filtering the answers afterwards", "The model does not see the filter")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng).fit(*scores(rng, 2000))
    kept = sk.decide(model, NEW_SCORES).accepted & (NEW_SCORES[:, 0] < 0.97)
    return bool(kept.any() and 1 - NEW_SCORES[kept, 0].mean() > RISK)


@mistake("Reading one bound as one for each class", "That happens in the reader")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng, LogisticRegression()).fit(*cases(rng, 4000))
    X, _ = cases(rng, 20_000)
    return breaks_on_cases(model, X[chance_of_one(X) > 0.5])


@mistake("Serving confidences in percent")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng).fit(*scores(rng, 2000))
    return bool(sk.decide(model, 100 * NEW_SCORES).accepted.any())


@mistake("A stored model of version 0.2 with a false certificate")
def _(rng: np.random.Generator) -> bool:
    model = pickle.loads(FALSE_CERTIFICATE.read_bytes())
    return model.certified_ or bool(sk.decide(model, rng.random(100)).accepted.any())


# Plans.


@mistake("Labelling other rows than the plan's")
def _(rng: np.random.Generator) -> bool:
    model, pool, right, plan = planned(rng)
    return breaks_on_scores(model.fit(pool[:200], right[:200], plan=plan))


@mistake("Dropping a plan's hard rows")
def _(rng: np.random.Generator) -> bool:
    model, pool, right, plan = planned(rng)
    rows = plan.rows[np.argsort(right[plan.rows])[3:]]
    return breaks_on_scores(model.fit(pool[rows], right[rows], plan=plan))


@mistake("199 of a plan's 200 rows, without `plan=`")
def _(rng: np.random.Generator) -> bool:
    model, pool, right, plan = planned(rng)
    return breaks_on_scores(model.fit(pool[plan.rows[1:]], right[plan.rows[1:]]))


def pools_two_plans(rng: np.random.Generator, *, is_new_model: bool) -> bool:
    model, pool, right, plan = planned(rng)
    model.fit(pool[plan.rows], right[plan.rows], plan=plan)
    rows = np.union1d(plan.rows, plan_for(rng, model, pool, 500).rows)
    model = clone(model) if is_new_model else model
    return breaks_on_scores(model.fit(pool[rows], right[rows]))


@mistake("Pooling the rows of two plans, of 200 and 500")
def _(rng: np.random.Generator) -> bool:
    return pools_two_plans(rng, is_new_model=False)


@mistake("Pooling them in a new model", "It has seen neither the plans nor their pool")
def _(rng: np.random.Generator) -> bool:
    return pools_two_plans(rng, is_new_model=True)


@mistake("Changing the bound after planning")
def _(rng: np.random.Generator) -> bool:
    model, pool, right, plan = planned(rng)
    model.set_params(max_risk=0.06)
    return breaks_on_scores(model.fit(pool[plan.rows], right[plan.rows], plan=plan))


def is_garbage(X: NDArray) -> NDArray:
    return X[:, 1] > 0.8


def with_garbage(X: NDArray) -> NDArray:
    """Return the chance of being right, if garbage is right half of the time."""
    return np.where(is_garbage(X), 0.5, X[:, 0])


@mistake("A plan with a veto, and a model without it")
def _(rng: np.random.Generator) -> bool:
    pool, _ = scores(rng, 5000)
    plan = plan_for(rng, guarantee(rng, veto=is_garbage), pool, 300)
    X = pool[plan.rows]
    model = guarantee(rng).fit(X, rng.random(300) < with_garbage(X), plan=plan)
    return breaks_on_scores(model, with_garbage(NEW_SCORES))


@mistake("`set_params(veto=None)` on a fitted model, then a plan")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng, veto=is_garbage).fit(*scores(rng, 500))
    pool, _ = scores(rng, 5000)
    plan = plan_for(rng, model.set_params(veto=None), pool, 300)
    X = pool[plan.rows]
    model.fit(X, rng.random(300) < with_garbage(X), plan=plan)
    return breaks_on_scores(model, with_garbage(NEW_SCORES))


@mistake("A pool that the wrapper learned from")
def _(rng: np.random.Generator) -> bool:
    X, y = cases(rng, 2000)
    model = guarantee(rng, forest()).fit(X, y)
    plan = plan_for(rng, model, X, 300)
    return breaks_on_cases(model.certify(X[plan.rows], y[plan.rows], plan=plan))


@mistake("Keeping the best of five plans", "No plan knows of the others")
def _(rng: np.random.Generator) -> bool:
    model, pool, right, _ = planned(rng)
    plans = [plan_for(rng, model, pool, 400) for _ in range(5)]
    models = [clone(model).fit(pool[p.rows], right[p.rows], plan=p) for p in plans]
    return breaks_on_scores(max(models, key=lambda model: model.coverage_))


@mistake("A pool of dependent rows", "Nothing says which rows belong together")
def _(rng: np.random.Generator) -> bool:
    X, right = scores(rng, 100)
    pool, right = X.repeat(40, axis=0), right.repeat(40)
    model = guarantee(rng)
    plan = plan_for(rng, model, pool, 500)
    return breaks_on_scores(model.fit(pool[plan.rows], right[plan.rows], plan=plan))


# Cascades.


def two_models(rng: np.random.Generator, n_rows: int) -> tuple[pd.DataFrame, NDArray]:
    """Two models' log-odds, whose sum is the true log-odds."""
    y = rng.integers(2, size=n_rows)
    logits = 4 * (y[:, None] - 0.5) + 2 * rng.normal(size=(n_rows, 2))
    return pd.DataFrame(logits, columns=["cheap", "api"]), y


@cache
def frozen_cascade() -> Any:
    names = "cheap", "api"
    stages = [(n, sk.PrecomputedClassifier("logits", columns=n)) for n in names]
    cascade = sk.CascadeClassifier(
        stages, prices={"api": 1}, budget=0.5, blend=True, on_missing="skip"
    )
    return FrozenEstimator(cascade.fit(*two_models(np.random.default_rng(2**40), 2000)))


def breaks_on_two_models(model: Any, X: pd.DataFrame, served: pd.DataFrame) -> bool:
    decision = sk.decide(model, served)
    errors = expit((1 - 2 * decision.label) * X.to_numpy().sum(axis=1))
    return bool(decision.accepted.any() and errors[decision.accepted].mean() > RISK)


@mistake("Certifying a cascade on outputs that were never fetched")
def _(rng: np.random.Generator) -> bool:
    X, y = two_models(rng, 2000)
    model = guarantee(rng, frozen_cascade()).fit(X.assign(api=np.nan), y)
    X, _ = two_models(rng, 20_000)
    return breaks_on_two_models(model, X, X)


@mistake("Planning on such rows, and fetching the outputs of those drawn")
def _(rng: np.random.Generator) -> bool:
    X, y = two_models(rng, 5000)
    model = guarantee(rng, frozen_cascade())
    plan = plan_for(rng, model, X.assign(api=np.nan), 1000)
    model.fit(X.iloc[plan.rows], y[plan.rows], plan=plan)
    X, _ = two_models(rng, 20_000)
    return breaks_on_two_models(model, X, X)


@mistake("Serving a cascade without the outputs that it needs")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng, frozen_cascade()).fit(*two_models(rng, 2000))
    X, _ = two_models(rng, 20_000)
    return breaks_on_two_models(model, X, X.assign(api=np.nan))


@mistake("A stage's logits times 100: the rows that leave the certified range")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng, frozen_cascade()).fit(*two_models(rng, 2000))
    X, _ = two_models(rng, 20_000)
    X = X[(model.trace(X).stage == 1) & (X.api.abs() > 0.3)]
    return bool(sk.decide(model, X.assign(api=100 * X.api)).accepted.any())


@mistake("A stage's logits times 100: the other rows", "Each could be an ordinary row")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng, frozen_cascade()).fit(*two_models(rng, 2000))
    X, _ = two_models(rng, 20_000)
    return breaks_on_two_models(model, X, X.assign(api=100 * X.api))


@mistake("A stage's logits times 3", "Each row could be a surer one")
def _(rng: np.random.Generator) -> bool:
    model = guarantee(rng, frozen_cascade()).fit(*two_models(rng, 2000))
    X, _ = two_models(rng, 20_000)
    return breaks_on_two_models(model, X, X.assign(cheap=3 * X.cheap))


# Audits.


def alarms(rng: np.random.Generator, *, has_ids: bool) -> bool:
    monitor = sk.RiskMonitor(RISK, confidence_level=0.9)
    for ids in np.split(np.arange(3000), 30):
        truth = (rng.random(100) > RISK).astype(int)
        named = {"ids": ids} if has_ids else {}
        for _ in range(2):
            monitor.update(truth, np.ones(100, dtype=int), **named)
    return monitor.alarm_


@mistake("Each batch of audits sent twice to a monitor, with ids")
def _(rng: np.random.Generator) -> bool:
    return alarms(rng, has_ids=True)


@mistake(
    "Each batch sent twice to a monitor, without ids",
    "Two batches may well be equal",
)
def _(rng: np.random.Generator) -> bool:
    return alarms(rng, has_ids=False)


@mistake("The whole log sent each day to an error budget, without ids")
def _(rng: np.random.Generator) -> bool:
    model = sk.AdaptiveThresholdWrapper(SCORE).fit(*scores(rng, 1000))
    X, right = scores(rng, 500)
    answered = sk.decide(model, X).accepted
    for end in range(50, 501, 50):
        model.update(X[:end], right[:end], answered[:end])
    return bool(model.history_.audits.sum() != 500)
