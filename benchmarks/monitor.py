"""False alarms and delays of RiskMonitor against a bound of 5%, beside MAPIE."""

from typing import Any

import numpy as np
from _common import parser, show, sized
from joblib import Parallel, delayed
from mapie.exchangeability_testing import RiskMonitoring
from numpy.typing import NDArray

from skreject import RiskMonitor
from skreject.metrics import rejection_report

BOUND, HORIZON = 0.05, 20_000


def stream(seed: int, n_good: int, before: float, after: float) -> NDArray:
    risk = np.where(np.arange(n_good + HORIZON) < n_good, before, after)
    return (np.random.default_rng(seed).random(len(risk)) < risk).astype(int)


def false_alarm(seed: int, max_risk: Any) -> bool:
    wrong, answers = stream(seed, 0, BOUND, BOUND), np.arange(HORIZON) % 2
    return RiskMonitor(max_risk).update(answers ^ wrong, answers).alarm_


def our_delay(wrong: NDArray, n_good: int) -> float:
    """Search for the shortest start of the stream that raises the alarm."""
    low, high = 0, len(wrong) + 1
    while high - low > 1:
        middle = (low + high) // 2
        alarm = RiskMonitor(BOUND).update(wrong[:middle], 0 * wrong[:middle]).alarm_
        low, high = (low, middle) if alarm else (middle, high)
    return high - n_good if high <= len(wrong) else np.inf


def mapie_delay(wrong: NDArray, n_good: int) -> float:
    """It keeps half of its level for a reference set. With none, it gets twice ours."""
    monitor = RiskMonitoring("accuracy", test_level=0.1, threshold=BOUND, warn=False)
    wrong = wrong[: sized(n_good + 6000, 200)]
    bounds = monitor.update(wrong, 0 * wrong).online_risk_lower_bound_sequence_history
    return np.append(np.flatnonzero(bounds > BOUND), np.inf)[0] + 1 - n_good


def days(seed: int, n_days: int, risk: float, evenness: float) -> tuple[NDArray, ...]:
    """Return truths, answers and days. Each day has its own error rate and size."""
    rng = np.random.default_rng(seed)
    day = np.arange(n_days).repeat(rng.integers(5, 36, n_days))
    rates = rng.beta(evenness * risk, evenness * (1 - risk), n_days)
    return (rng.random(len(day)) < rates[day]).astype(int), 0 * day, day


def by_day(seed: int, evenness: float) -> list[float]:
    """Return whether there is a false alarm or a miss, and the days to a true alarm."""
    truth, said, day = days(seed, 1000, BOUND, evenness)
    found = [RiskMonitor().update(truth, said, groups=g).alarm_ for g in (None, day)]
    for n_days, is_told in (100, False), (100, True), (30, True):
        truth, said, day = days(seed, n_days, BOUND, evenness)
        options = {"clusters": day if is_told else None, "labels": [0, 1]}
        report: Any = rejection_report(truth, said, output_dict=True, **options)
        low, high = report["overall"]["selective_risk_interval"]
        found.append(not low <= BOUND <= high)
    truth, said, day = days(seed, 300, 3 * BOUND, evenness)
    monitor = RiskMonitor(labels=[0, 1])
    for today in range(300):
        rows = day == today
        if monitor.update(truth[rows], said[rows], groups=day[rows]).alarm_:
            break
    return [*found, today + 1]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=sized(1000, 1))
    arguments.add_argument("--peer-runs", type=int, default=sized(15, 1))
    options, run = arguments.parse_args(), Parallel(-1)
    seeds = range(options.runs)
    show(f"at exactly the bound, {HORIZON:,} answers", "false alarms", header=True)
    for max_risk in BOUND, {0: BOUND, 1: BOUND}:
        show(
            max_risk,
            f"{np.mean(run(delayed(false_alarm)(s, max_risk) for s in seeds)):.1%}",
        )
    columns = "False alarms", "With `groups`", "Days to notice 15%", "Misses"
    columns += "With `clusters`", "The same on 30 days"
    show("Correlation within a day", *columns, header=True)
    for evenness in 49, 4, 1:
        found = np.array(run(delayed(by_day)(s, evenness) for s in seeds))
        shares = [f"{share:.1%}" for share in found[:, :-1].mean(axis=0)]
        n_days = f"{np.median(found[:, -1]):.0f}"
        show(f"{1 / (1 + evenness):.2f}", *shares[:2], n_days, *shares[2:])
    show(
        "The risk rises to", "After good answers", "`RiskMonitor`", "MAPIE", header=True
    )
    for after, n_good in (0.1, 0), (0.1, 5000), (0.07, 0), (0.07, 5000), (0.25, 5000):
        medians = [
            np.median(
                run(delayed(find)(stream(s, n_good, 0.04, after), n_good) for s in part)
            )
            for find, part in (
                (our_delay, seeds),
                (mapie_delay, seeds[: options.peer_runs]),
            )
        ]
        delays = (f"{each:,.0f}".replace("inf", "over 6,000") for each in medians)
        show(f"{after:.0%}", f"{n_good:,}", *delays)


if __name__ == "__main__":
    main()
