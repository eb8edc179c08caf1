"""An error budget as time passes, on real and simulated streams, beside certificates.

The part `real` needs `--data`, with elec2, noaa_weather and bank_marketing.
"""

import pickle
import warnings
from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from _common import few, load_frame, race, run_parts, show, sized
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.special import expit

from skreject import (
    AdaptiveThresholdWrapper,
    PrecomputedClassifier,
    RiskThresholdWrapper,
)

AUDITED, N_SEEDS = 0.2, sized(5, 1)
STORED = PrecomputedClassifier(classes=[0, 1])
#: The set, the rows in a batch, the bound, and how many batches late the labels are.
REAL = [
    ("elec2", 48, 0.2, 1),
    ("noaa_weather", 60, 0.1, 1),
    ("bank_marketing", 100, 0.05, 1),
    ("elec2", 48, 0.2, 14),
    ("noaa_weather", 60, 0.1, 14),
    ("bank_marketing", 100, 0.05, 14),
    ("elec2", 48, 0.1, 1),
]


class Stream(NamedTuple):
    """A model's probabilities of class 1, and the labels. The first rows go to fit."""

    proba: NDArray
    y: NDArray
    n_first: int

    @property
    def wrong(self) -> NDArray:
        return ((self.proba > 0.5) != self.y)[self.n_first :]


def real_stream(name: str, folder: Path | None) -> Stream:
    frame = load_frame(name, folder)
    y = np.unique(frame.pop("target"), return_inverse=True)[1]
    X = pd.get_dummies(frame).to_numpy(float)
    n_train = int(0.21 * len(y))
    model = LGBMClassifier(random_state=0, verbose=-1).fit(X[:n_train], y[:n_train])
    proba = model.predict_proba(X[n_train:])[:, 1]
    return Stream(proba, y[n_train:], int(0.09 * len(y)))


def play(
    model: Any, learn: Callable, stream: Stream, batch: int, delay: int, audit: NDArray
) -> tuple[float, float]:
    """Return the risk and the coverage on all later rows, audited or not."""
    warnings.simplefilter("ignore")
    proba, y, n_first = stream
    model.fit(proba[:n_first], y[:n_first])
    answered = np.zeros(len(y), dtype=bool)
    batches = np.split(np.arange(len(y)), range(n_first, len(y), batch))[1:]
    for now, rows in enumerate(batches):
        answered[rows] = model.predict(proba[rows]) != -1
        if now >= delay:
            late = batches[now - delay]
            learn(model, late[audit[late]], answered)
    answered = answered[n_first:]
    return stream.wrong[answered].sum() / max(answered.sum(), 1), answered.mean()


def adapt(stream: Stream, *when: Any, **params: Any) -> tuple[float, float]:
    def learn(model: Any, rows: NDArray, answered: NDArray) -> None:
        model.update(stream.proba[rows], stream.y[rows], answered[rows])

    return play(AdaptiveThresholdWrapper(STORED, **params), learn, stream, *when)


def certify(
    stream: Stream, *when: Any, every: float, window: int, **params: Any
) -> tuple[float, float]:
    seen = [np.arange(stream.n_first)]

    def learn(model: Any, rows: NDArray, answered: NDArray) -> None:
        seen.append(rows)
        if len(seen) % every == 0:
            latest = np.concatenate(seen)[-window:]
            model.certify(stream.proba[latest], stream.y[latest])

    model = RiskThresholdWrapper(STORED, random_state=0, **params)
    return play(model, learn, stream, *when)


def in_hindsight(stream: Stream, bound: float) -> tuple[float, float]:
    """Return the risk and the coverage of the best fixed threshold."""
    sureness = np.abs(stream.proba[stream.n_first :] - 0.5)
    order = np.argsort(-sureness)
    risk = stream.wrong[order].cumsum() / np.arange(1, len(order) + 1)
    can_cut = np.diff(sureness[order], append=-1) < 0
    last = np.flatnonzero(can_cut & (risk <= bound)).max(initial=-1)
    return (risk[last], (last + 1) / len(order)) if last >= 0 else (np.nan, 0.0)


def on_audits(method: Callable, stream: Stream, *when: int, **params: Any) -> NDArray:
    """Return the mean risk and coverage over several draws of the audited rows."""
    draws = np.random.default_rng(0).random((N_SEEDS, len(stream.y))) < AUDITED
    jobs = (delayed(method)(stream, *when, audit, **params) for audit in draws)
    return np.mean(Parallel(n_jobs=-1)(jobs), axis=0)


def real(folder: Path | None) -> None:
    columns = "Fixed certificate", "Sliding window", "Best fixed threshold"
    show("Stream", "Bound", "Batches late", *columns, "Error budget", header=True)
    for name, batch, bound, delay in few(REAL):
        stream = real_stream(name, folder)
        run = partial(on_audits, certify, stream, batch, delay, max_risk=bound)
        sliding = {
            (window, level): run(every=7, window=window, confidence_level=level)
            for window, level in product((100, 300, 1000), (0.5, 0.9))
        }
        # Within 1.1 times the bound the most coverage wins, and else the least risk.
        best = min(
            sliding, key=lambda k: (max(sliding[k][0], 1.1 * bound), -sliding[k][1])
        )
        found = (
            run(every=np.inf, window=0),
            sliding[best],
            in_hindsight(stream, bound),
            on_audits(adapt, stream, batch, delay, max_risk=bound),
        )
        cells = (
            f"{risk:.3f} / {share:.2f}" if share else "none" for risk, share in found
        )
        show(name, f"{bound:.0%}", delay, *cells)


def simulate(kind: str, bound: float, seed: int, n_rows: int) -> Stream:
    """Return a stream whose model is calibrated at first, and errs above the bound."""
    rng = np.random.default_rng(seed)
    logit = rng.normal(0, {0.02: 5, 0.05: 3, 0.1: 2.2, 0.2: 1.2}[bound], n_rows)
    time = np.arange(n_rows) / n_rows
    days = lfilter([0.53], [1, -0.85], rng.normal(size=n_rows // 100))
    strength = {
        "slow decay": 1 - 0.55 * time,
        "seasons": 0.85 + 0.4 * np.sin(12 * np.pi * time),
        "bad days in runs": 0.8 + 0.4 * days.repeat(100),
        "one bad spell": (time < 0.3) | (time > 0.45),
    }.get(kind, 1)
    noise = 0.6 * bound if kind == "no drift, noisy labels" else 0
    y = rng.random(n_rows) < noise + (1 - 2 * noise) * expit(strength * logit)
    return Stream(expit(logit), y.astype(int), n_first=2000)


def simulated(folder: Path | None) -> None:
    """Show the risk over the bound, and the coverage over that in hindsight."""
    settings: list[dict[str, Any]] = [{}, {"half_life": 30}, {"half_life": 400}]
    settings += [{"allowance": 10}, {"allowance": 100}]
    changed = (f"`{k}={value}`" for params in settings for k, value in params.items())
    show("Stream", "Fixed", "Defaults", *changed, header=True)
    drifts = "slow decay", "seasons", "bad days in runs", "one bad spell"
    for kind in few(("no drift", "no drift, noisy labels", *drifts)):
        cells = []
        for params in settings:
            found = []
            for seed, bound in enumerate((0.02, 0.05, 0.1, 0.2)):
                stream = simulate(kind, bound, seed, sized(60_000, 3000))
                ours = on_audits(adapt, stream, 200, 1, max_risk=bound, **params)
                best = in_hindsight(stream, bound)[1]
                found.append([ours[0] / bound, ours[1], best])
            risk, coverage, best = np.mean(found, axis=0)
            cells.append(f"{risk:.2f} / {coverage:.2f}")
        show(kind, f"{best:.2f}", *cells)


def growth(folder: Path | None) -> None:
    most = sized(1_000_000, 2000)
    proba, y, n_first = simulate("no drift", 0.05, seed=0, n_rows=most + 2000)
    model = AdaptiveThresholdWrapper(STORED).fit(proba[:n_first], y[:n_first])
    models = []
    for start in range(n_first, len(y), 100):
        rows = slice(start, start + 100)
        audit = proba[rows], y[rows], model.predict(proba[rows]) != -1
        model.update(*audit)
        if start + 100 - n_first in (1000, most):
            models.append(deepcopy(model))
    sizes = [len(pickle.dumps(model)) for model in models]

    def update_afresh(model: AdaptiveThresholdWrapper) -> None:
        copy(model).update(*new_audit)  # The model itself would skip it the next time.

    proba, y, _ = simulate("no drift", 0.05, seed=1, n_rows=2100)
    new_audit = proba[-100:], y[-100:], model.predict(proba[-100:]) != -1
    times = race([partial(update_afresh, model) for model in models], rounds=9)
    show("Audits so far", "an update of 100", "pickle", header=True)
    for n_audits, time, size in zip(("1,000", "1,000,000"), times, sizes, strict=True):
        show(n_audits, f"{time * 1e3:.2f} ms", f"{size / 1e3:.0f} kB")


if __name__ == "__main__":
    run_parts(__doc__, real, simulated, growth)
