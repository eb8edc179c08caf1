"""What do a few hundred labels certify, alone, with unlabelled rows and with a plan?

`cells` takes the 14 models of `risk_peers.py`. The rows that a model was not fitted on
are its pool, of which each run labels a few. The coverage is that of the whole pool,
and a failure to certify counts as 0. MAPIE gets the same random labels at 14 settings,
and the best is picked with the results in view. `bad_forecasts` does the same with
probabilities that mislead.
"""

import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import few, load, load_frame, run_parts, seconds, show, sized
from joblib import Parallel, delayed
from numpy.typing import NDArray
from risk_peers import LEVEL, MAPIE_SETTINGS, MODELS, SETS, mapie_threshold
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB

import skreject
from skreject import PrecomputedClassifier, RiskThresholdWrapper

CASES = (0.05, 200), (0.05, 500), (0.02, 200), (0.02, 500)
TITLES = "5%, 200 labels", "5%, 500", "2%, 200", "2%, 500"
RUNS = 30
MOST_IN_POOL = 10_000
MODES = (
    "a random sample alone",
    "with `unlabelled` rows",
    "with a plan",
    "what the plan forecast",
)
# Candès, Ilyas and Zrnic (2025), tables 1 and 2: the labels, and the share saved.
PUBLISHED = {
    "pac_imagenet": ("ImageNet", 5000, 0.5964),
    "pac_imagenetv2": ("ImageNet v2", 1000, 0.3907),
    "pac_stance": ("stance", 500, 0.2809),
    "pac_misinfo": ("misinformation", 500, 0.1812),
}

#: A stand-in for the model, its outputs on the pool, and the pool's labels.
Pool = tuple[PrecomputedClassifier, NDArray, NDArray]


def pools(model: Any, folder: Path | None, factor: float = 1.0) -> Iterator[Pool]:
    """Fit the model on each set as `risk_peers.py` does, and scale its logits."""
    for name in SETS:
        X, y = load(name, folder)
        n_fit = min(int(0.4 * len(y)), 5000)
        fitted = clone(model).fit(X[:n_fit], y[:n_fit])
        pool = slice(n_fit, n_fit + MOST_IN_POOL)
        proba = fitted.predict_proba(X[pool])
        if factor != 1:
            proba = softmax(factor * np.log(proba + 1e-300), axis=1)
        yield PrecomputedClassifier(classes=fitted.classes_), proba, y[pool]


def ours(pool: Pool, risk: float, n: int, runs: int) -> NDArray:
    """Return the mean coverage in each of the `MODES`."""
    warnings.simplefilter("ignore", UserWarning)
    outputs, X, y = pool
    results = np.empty((sized(runs, 1), len(MODES)))
    for seed, result in enumerate(results):
        rows, others = np.split(np.random.default_rng(seed).permutation(len(y)), [n])
        model = RiskThresholdWrapper(
            outputs, max_risk=risk, confidence_level=LEVEL, random_state=seed
        )
        result[0] = model.fit(X[rows], y[rows]).accept_proba(X).mean()
        model.fit(X[rows], y[rows], unlabelled=X[others])
        result[1] = model.accept_proba(X).mean()
        plan = skreject.plan_labels(model, X, n, random_state=seed)
        model.fit(X[plan.rows], y[plan.rows], plan=plan)
        result[2:] = model.accept_proba(X).mean(), plan.coverage
    return results.mean(axis=0)


def mapie(pool: Pool, risk: float, n: int, runs: int) -> NDArray:
    """Return the mean coverage at each of its settings."""
    warnings.simplefilter("ignore", UserWarning)
    outputs, X, y = pool
    model = clone(outputs).fit(X)
    results = []
    for seed in few(range(runs)):
        rows = np.random.default_rng(seed).permutation(len(y))[:n]
        thresholds = [
            mapie_threshold(model, X[rows], y[rows], risk, **settings)
            for settings in MAPIE_SETTINGS.values()
        ]
        results.append((X.max(axis=1)[:, None] >= thresholds).mean(axis=0))
    return np.mean(results, axis=0)


def measure(method: Any, some: list[Pool], runs: int = RUNS) -> NDArray:
    """Return the means over the pools, with a column for each of the `CASES`."""
    table = Parallel(-1)(
        delayed(method)(pool, *case, runs) for case, pool in product(CASES, some)
    )
    return np.reshape(table, (len(CASES), len(some), -1)).mean(axis=1).T


def the_cells(folder: Path | None, factor: float = 1.0) -> list[Pool]:
    models = few(MODELS).values()
    return [pool for model in models for pool in pools(model, folder, factor)]


def cells(folder: Path | None) -> None:
    some = the_cells(folder)
    lines = dict(zip(MODES, measure(ours, some), strict=True))
    lines["MAPIE at its best setting"] = measure(mapie, some).max(axis=0)
    show("Labels", *TITLES, header=True)
    for title, means in lines.items():
        show(title, *(f"{mean:.2f}" for mean in means))


def stated(name: str, folder: Path | None) -> tuple[NDArray, NDArray]:
    """Return a model's stated confidences, and whether its answers were right."""
    frame = load_frame(name, folder)
    return frame["confidence"].to_numpy(), (frame.answer == frame.target).to_numpy()


def bad_forecasts(folder: Path | None) -> None:
    logits = load_frame("cifar10_logits", folder)
    labels = logits.pop("target").to_numpy()
    network = PrecomputedClassifier("logits", classes=range(10))
    confidence, was_right = stated("pac_stance", folder)
    answers = np.column_stack([np.ones(len(confidence)), confidence])
    speaker = PrecomputedClassifier("label", classes=[0, 1])
    show("Outputs", *TITLES, header=True)
    for title, some, runs in [
        ("the 14 models, with logits times 3", the_cells(folder, 3), RUNS // 3),
        ("naive Bayes on the seven sets", list(pools(GaussianNB(), folder)), RUNS // 2),
        ("a network on CIFAR-10", [(network, logits.to_numpy(), labels)], 2 * RUNS),
        (
            "GPT-4o's stated confidence",
            [(speaker, answers, was_right.astype(int))],
            2 * RUNS,
        ),
    ]:
        means = measure(ours, some, runs)
        show(title, *map("{:.2f} / {:.2f} / {:.2f}, {:.2f}".format, *means))


def saved_labels(name: str, folder: Path | None, splits_ties: bool) -> NDArray:
    """Return the mean share of rows that need no expert, and of runs over the bound."""
    warnings.simplefilter("ignore", UserWarning)
    confidence, was_right = stated(name, folder)
    n_labels = sized(PUBLISHED[name][1], 500)
    results = []
    for seed in few(range(10 * RUNS)):
        rng = np.random.default_rng(seed)
        # Each run has other ids, so that no one set of hashes decides the figure.
        ids = seed * len(confidence) + np.arange(len(confidence))
        X = np.column_stack([confidence, ids])
        rows, others = np.split(rng.permutation(len(X)), [n_labels])
        model = RiskThresholdWrapper(
            PrecomputedClassifier("score", columns=0),
            max_risk=None,
            max_wrong=0.05,
            confidence_level=0.95,
            tie_break="hash" if splits_ties else "accept",
        )
        model.fit(X[rows], was_right[rows], unlabelled=X[others])
        # As in the paper, the labelled rows count as the expert's.
        accepted = skreject.decide(model, X[others]).accepted
        n_wrong = (accepted & ~was_right[others]).sum()
        results.append((accepted.sum() / len(X), n_wrong > 0.05 * len(X)))
    return np.mean(results, axis=0)


def wrong_answers(folder: Path | None) -> None:
    titles = "Labels", "Published", "skreject", "With ties left whole"
    show("Set", *titles, header=True)
    worst = 0.0
    for name, (title, n_labels, published) in few(PUBLISHED).items():
        (saved, broken), (tied, _) = Parallel(-1)(
            delayed(saved_labels)(name, folder, splits) for splits in (True, False)
        )
        show(title, f"{n_labels:,}", *(f"{s:.1%}" for s in (published, saved, tied)))
        worst = max(worst, broken)
    print(f"\nIn the worst set, {worst:.1%} of the runs went over the bound.")


def tags(folder: Path | None) -> None:
    """Follow the recipe of labels.md, on aviation safety reports with 22 tags."""
    warnings.simplefilter("ignore", UserWarning)
    frame = load_frame("tmc2007", folder).drop_duplicates()
    frame = frame.sample(frac=1, random_state=0)
    truth = frame.filter(like="tag_").astype(bool)
    words = frame.drop(columns=truth.columns).to_numpy(float)
    n_fitted, most, tested = sized((10_000, 7000, 8000), (600, 900, 1200))
    tagger = OneVsRestClassifier(LogisticRegression(max_iter=300))
    tagger.fit(words[:n_fitted], truth[:n_fitted])
    proba = pd.DataFrame(tagger.predict_proba(words[n_fitted:]), columns=truth.columns)
    truth = truth[n_fitted:]

    def as_rows(table: pd.DataFrame) -> pd.DataFrame:
        return table.melt(var_name="tag")

    has_tag = as_rows(truth[tested:]).value.to_numpy()
    titles = "Labelled reports", "Cells answered", "True tags applied"
    titles += "Applied tags that are right", "Worst miss", "Bounds certified"
    show("`max_miss`", *titles, header=True)
    for bounds, n in product(
        [{True: 0.1}, {True: 0.1, False: 0.02}], [sized(2000, 300), most]
    ):
        outputs = PrecomputedClassifier(classes=[False, True], columns="value")
        model = RiskThresholdWrapper(outputs, by="tag", max_risk=None, max_miss=bounds)
        others = as_rows(proba[most:tested])
        model.fit(as_rows(proba[:n]), as_rows(truth[:n]).value, unlabelled=others)
        said = skreject.decide(model, as_rows(proba[tested:]))
        is_applied = said.accepted & said.label
        is_missed = (said.accepted & ~said.label & has_tag).reshape(truth.shape[1], -1)
        shares = (
            said.accepted.mean(),
            is_applied[has_tag].mean(),
            has_tag[is_applied].mean(),
            (is_missed.sum(axis=1) / truth[tested:].sum()).max(),
            np.mean(model.certificate_.certified),
        )
        show(f"`{bounds}`", f"{n:,}", *(f"{share:.0%}" for share in shares))


def large_pool(folder: Path | None) -> None:
    logits = 3 * np.random.default_rng(0).normal(size=(sized(10**6, 2000), 10))
    outputs = PrecomputedClassifier("logits", classes=range(10)).fit(logits)
    model = RiskThresholdWrapper(outputs)
    planning = seconds(skreject.plan_labels, model, logits, 300, repeat=3)
    reading = seconds(outputs.predict_proba, logits, repeat=3)
    print(
        f"\nA plan for a million rows of ten logits takes {planning:.1f} s, which is "
        f"{planning / reading:.1f} times as long as their softmax."
    )


if __name__ == "__main__":
    run_parts(__doc__, cells, bad_forecasts, wrong_answers, tags, large_pool)
