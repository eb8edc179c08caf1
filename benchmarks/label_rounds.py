"""What does it cost to label in rounds, and what does it save?

A run starts with 200 labels, and adds more up to 2,000 in all. At each size it is set
beside one plan of that size, which has to be chosen before any label is seen. The pools
are those of `few_labels.py`, and a failure to certify counts as a coverage of 0.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from _common import few, load_frame, run_parts, seconds, show, sized
from few_labels import MOST_IN_POOL, RUNS, Pool, stated, the_cells
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.special import expit

from skreject import (
    CoverageThresholdWrapper,
    LabelPlan,
    PrecomputedClassifier,
    RiskThresholdWrapper,
    decide,
    plan_labels,
)

SIZES = sized((200, 500, 1000, 2000), (200, 300))
# One who wants nearly all that can be had goes on for longer, in these steps.
STEPS = sized((200, 350, 500, 750, 1000, 1500, 2000, 3000, 4000), (200, 300, 400))
NEARLY_ALL = 0.9
# Less coverage than this is a few lucky rows, which no number of labels could certify.
LEAST = 0.01


def in_rounds(pool: Pool, risk: float, sizes: tuple[int, ...], seed: int) -> NDArray:
    """Return the coverage, its forecast and the labels, after each round."""
    warnings.simplefilter("ignore", UserWarning)
    outputs, X, y = pool
    model = RiskThresholdWrapper(outputs, max_risk=risk)
    plan = plan_labels(model, X, sizes[0], max_labels=sizes[-1], random_state=seed)
    results = []
    for before, size in pairwise((0, *sizes)):
        if len(plan.rows) == before:  # With fewer, the pool has run out.
            plan = plan.extend(model, size - before)
        model.fit(X[plan.rows], y[plan.rows], plan=plan)
        results.append((model.coverage_, plan.coverage, len(plan.rows)))
    return np.transpose(results)


def at_once(pool: Pool, risk: float, sizes: tuple[int, ...], seed: int) -> NDArray:
    """Return the same for one plan of each size."""
    warnings.simplefilter("ignore", UserWarning)
    outputs, X, y = pool
    model = RiskThresholdWrapper(outputs, max_risk=risk)
    results = []
    for size in sizes:
        plan = plan_labels(model, X, size, random_state=seed)
        model.fit(X[plan.rows], y[plan.rows], plan=plan)
        results.append((model.coverage_, plan.coverage, len(plan.rows)))
    return np.transpose(results)


def measure(
    method: Callable[..., NDArray],
    some: list[Pool],
    risk: float,
    sizes: tuple[int, ...],
    runs: int,
) -> NDArray:
    """Return an array by result, pool, run and size."""
    runs = sized(runs, 1)
    table = Parallel(-1)(
        delayed(method)(pool, risk, sizes, seed)
        for pool in some
        for seed in range(runs)
    )
    return np.moveaxis(np.reshape(table, (len(some), runs, 3, -1)), 2, 0)


def compare(title: str, some: list[Pool], runs: int) -> None:
    for risk in 0.05, 0.02:
        rounds, forecast, _ = measure(in_rounds, some, risk, SIZES, runs).mean((1, 2))
        single, *_ = measure(at_once, some, risk, SIZES, runs).mean((1, 2))
        cells = map("{:.2f} / {:.2f}, {:.2f}".format, rounds, single, forecast)
        show(f"{title}, {risk:.0%}", *cells)


def other_pools(folder: Path | None) -> Iterator[tuple[str, Pool]]:
    """Yield outputs that had no say in the planner's constants."""
    frame = load_frame("toxic_two_models", folder)
    labels = frame.pop("target").to_numpy()
    proba = expit(frame.iloc[:, 0].to_numpy())
    yield (
        "a tf-idf model of toxic tweets",
        (PrecomputedClassifier(classes=[0, 1]), proba, labels),
    )
    frame = load_frame("cifar10_logits", folder)
    labels = frame.pop("target").to_numpy()
    network = PrecomputedClassifier("logits", classes=range(10))
    yield "a network on CIFAR-10", (network, frame.to_numpy(), labels)
    confidence, was_right = stated("pac_imagenet", folder)
    some = np.random.default_rng(0).permutation(len(confidence))[:MOST_IN_POOL]
    yield (
        "a ResNet on ImageNet",
        (PrecomputedClassifier("score"), confidence[some], was_right[some]),
    )


def cells(folder: Path | None) -> None:
    show("Outputs", "200 labels", "500", "1,000", "2,000", header=True)
    compare("the 14 models", the_cells(folder), RUNS)
    compare("with logits times 3", the_cells(folder, 3), RUNS // 3)
    for name, pool in other_pools(folder):
        compare(name, [pool], RUNS)


def attainable(pool: Pool, risk: float) -> float:
    """Return the most coverage at which the whole pool keeps the bound."""
    outputs, X, y = pool
    rated = decide(CoverageThresholdWrapper(outputs, tie_break="accept").fit(X), X)
    order = np.argsort(-rated.confidence, kind="stable")
    n_rows = np.arange(1, len(y) + 1)
    is_kept = (rated.label != y)[order].cumsum() <= risk * n_rows
    return n_rows.max(where=is_kept, initial=0) / len(y)


def nearly_all(folder: Path | None) -> None:
    some = [pool for pool in the_cells(folder) if attainable(pool, 0.05) >= LEAST]
    print(f"\n{len(some)} of the models can answer {LEAST:.0%} of their rows or more.")
    aims = NEARLY_ALL * np.array([attainable(pool, 0.05) for pool in some])
    show("Labelling", "Mean labels", "Runs that got there", header=True)
    for steps in STEPS[:-1], STEPS:
        coverage, _, n_labels = measure(in_rounds, some, 0.05, steps, RUNS)
        is_reached = coverage >= aims[:, None, None]
        is_last = np.equal(steps, steps[-1])
        stops = (is_reached | is_last).argmax(axis=2, keepdims=True)
        spent = np.take_along_axis(n_labels, stops, axis=2).mean()
        share = is_reached.any(axis=2).mean()
        show(f"rounds, giving up at {steps[-1]:,}", f"{spent:,.0f}", f"{share:.0%}")
    for size in sized((1500, 2000), (300,)):
        coverage, *_ = measure(at_once, some, 0.05, (size,), RUNS)
        show("one plan", f"{size:,}", f"{(coverage >= aims[:, None, None]).mean():.0%}")


def large_pool(folder: Path | None) -> None:
    rng = np.random.default_rng(0)
    X = 3 * rng.normal(size=(sized(10**6, 10**4), 10))
    y = (X + rng.gumbel(size=X.shape)).argmax(axis=1)
    model = RiskThresholdWrapper(PrecomputedClassifier("logits", classes=range(10)))

    def fit(plan: LabelPlan) -> RiskThresholdWrapper:
        return model.fit(X[plan.rows], y[plan.rows], plan=plan)

    single = seconds(plan_labels, model, X, 300, repeat=3)
    show("seconds", "first plan", "extend", "fit", "first / single plan", header=True)
    for most in few((3000, 20_000)):
        start = partial(plan_labels, model, X, 300, max_labels=most, random_state=0)
        planning = seconds(start, repeat=3)
        plan = start()
        extending = seconds(plan.extend, fit(plan), most - 300, repeat=3)
        fitting = seconds(fit, plan.extend(model, most - 300), repeat=3)
        times = planning, extending, fitting, planning / single
        show(f"300 labels, then {most} in all", *(f"{each:.2f}" for each in times))


if __name__ == "__main__":
    run_parts(__doc__, cells, nearly_all, large_pool)
