"""The record of what a `RiskThresholdWrapper` certified."""

from datetime import UTC, datetime
from hashlib import sha256
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.utils import Bunch

from skreject._base.gate import Rating
from skreject._utils.report import Sheet, Table, write_html
from skreject.guarantee._design import Counts
from skreject.guarantee._plan import LabelPlan
from skreject.guarantee._policy import Certified

# A message names no more bounds than fit on a screen.
MOST_NAMED = 8
# Parts of delta that are added up again may exceed it by this share.
_BUDGET_ROUNDING = 1e-9
# The libraries that compute a certificate, with the names that they are imported by.
_LIBRARIES = {
    "skreject": "skreject",
    "scikit-learn": "sklearn",
    "numpy": "numpy",
    "scipy": "scipy",
}


class Certificate(Bunch):
    """A dict of columns, with an entry for each bound. It shows as a table."""

    def __repr__(self) -> str:
        return str(Sheet(self._parts()))

    def _repr_html_(self) -> str:
        return write_html(self._parts())

    def _parts(self) -> list[Table | str]:
        has_subgroups = any(name is not None for name in self["subgroup"])
        header = [
            "subgroup",
            "bound",
            "level",
            "threshold",
            "rows",
            "errors",
            "coverage",
        ]
        rows = []
        rules = {}
        for line in self._lines():
            threshold = f"{line.threshold:.6g}" if line.certified else "not certified"
            if line.certified and line.tie_proba < 1:
                threshold += f" ({line.tie_proba:.0%} of ties)"
            coverage = "-" if np.isnan(line.coverage) else f"{line.coverage:.3f}"
            names = [str(line.subgroup), name_bound(line), f"{line.level:g}"]
            rows.append([*names, threshold, str(line.rows), str(line.errors), coverage])
            if line.rule is not None:
                where = f" for {line.subgroup}" if has_subgroups else ""
                rules[line.subgroup] = f"Rule{where}: {line.rule}."
        table = Table(header, [rows], n_titles=2)
        if not has_subgroups:
            table = Table(header[1:], [[row[1:] for row in rows]])
        if not rules:
            return [table, self._describe_test()]
        vetoes = "A vetoed row is rejected in any case."
        return [table, "\n".join([*rules.values(), vetoes]), self._describe_test()]

    def _describe_test(self) -> str:
        level = self["confidence_level"][0]
        outcome = f"The bounds hold together with a probability of {level:g}."
        if max_labels := self["max_labels"][0]:
            outcome += (
                f" That covers a look after every round, up to {max_labels} labels."
            )
        if not any(self["certified"]):
            outcome = "Nothing was certified."
        lines = self._lines()
        if any(not line.certified and line.threshold == np.inf for line in lines):
            outcome += " The answers that could break a failed bound are rejected."
        return (
            f"{outcome}\nTested on {self['date'][0]}, with {self['versions'][0]}.\n"
            f"Digest of the certifying rows: {self['digest'][0]}"
        )

    def _lines(self) -> list[Bunch]:
        return [
            Bunch(**dict(zip(self, row, strict=True)))
            for row in zip(*self.values(), strict=True)
        ]


def name_bound(line: Bunch) -> str:
    """Return a bound as its parameter, with any class."""
    return line.bound if line.label is None else f"{line.bound}[{line.label!r}]"


def write_certificate(
    tested: Certified,
    rating: Rating,
    coverages: list[float],
    rules: list[str],
    subgroups: list[Any],
    labels: NDArray,
    confidence_level: float,
    max_labels: int | None,
) -> Certificate:
    """Count how the certifying rows fare under each bound."""
    record = _record(rating)
    lines = []
    for bound, rows, coverage in zip(
        tested.bounds, tested.counted, coverages, strict=True
    ):
        design = bound.design
        answered = tested.answered[rows]
        (gated,) = np.nonzero(design.classes_gated(tested.thresholds.shape[1]))
        lowest = (
            bound.subgroup,
            gated[tested.thresholds[bound.subgroup, gated].argmin()],
        )
        line = {
            "subgroup": subgroups[bound.subgroup],
            "bound": design.kind,
            "label": None if design.code is None else labels[design.code],
            "level": design.level,
            "confidence_level": confidence_level,
            "certified": bound.is_certified,
            "threshold": float(tested.gate.threshold[lowest]),
            "tie_proba": float(tested.gate.tie_proba[lowest]),
            "rule": rules[bound.subgroup],
            "rows": int(answered.sum()) if design.kind == "max_risk" else len(answered),
            "errors": int((answered & rating.wrong[rows]).sum()),
            "coverage": coverage,
            "rows_needed": bound.rows_needed,
            "max_labels": max_labels,
        }
        lines.append(line | record)
    return Certificate(**{key: [line[key] for line in lines] for key in lines[0]})


def measure_coverage(
    tested: Certified, rating: Rating, plan: LabelPlan | None
) -> tuple[float, list[float]]:
    """Return the answered share of all rows, and of each bound's."""
    accepted = tested.answered
    # A pool with waiting rows is not rated yet, and its plan drew from all of it.
    if plan is None or plan._pool_rating().waiting is not None:
        return float(accepted.mean()), _each_coverage(tested, rating, accepted)
    pool = plan._pool_rating()
    in_pool = tested.gate.apply(pool, lambda rows: pool.coin[rows]).accepted
    if plan._settings["max_miss"]:
        # Only labels show a true class. Such a plan drew them from the whole pool.
        return float(in_pool.mean()), _each_coverage(tested, rating, accepted)
    return float(in_pool.mean()), _each_coverage(tested, pool, in_pool)


def _each_coverage(tested: Certified, rating: Rating, accepted: NDArray) -> list[float]:
    """Return the answered share of each bound's class and subgroup in these rows."""
    n_subgroups, n_classes = tested.gate.threshold.shape
    given = Counts.of(rating, n_subgroups, n_classes)
    kept = Counts.of(rating.take(accepted), n_subgroups, n_classes)
    coverages = []
    for bound in tested.bounds:
        subgroup = bound.subgroup
        code = bound.design.code
        if code is None:
            coverage = _share(kept.rows[subgroup], given.rows[subgroup])
        elif bound.design.kind == "max_risk":
            # A vetoed row has no predicted class, so it counts against all alike.
            rated = _share(given.answers[subgroup].sum(), given.rows[subgroup])
            passed = _share(kept.answers[subgroup, code], given.answers[subgroup, code])
            coverage = rated * passed
        else:
            coverage = _share(accepted[bound.rows].sum(), len(bound.rows))
        coverages.append(coverage)
    return coverages


def _share(part: int, whole: int) -> float:
    return float(part / whole) if whole else np.nan


def _record(rating: Rating) -> dict[str, str]:
    """Return when and from what a certificate is made.

    `docs/methods/guarantee.md` has the format of the digest.
    """
    versions = [
        f"{name} {import_module(module).__version__}"
        for name, module in _LIBRARIES.items()
    ]
    # Single precision hides the last bits, which may differ from batch to batch.
    with np.errstate(over="ignore"):
        rows = np.column_stack([rating.confidence, rating.code, rating.truth])
        rows = rows.astype("<f4")
    in_order = rows[np.lexsort(rows.T[::-1])]
    return {
        "date": datetime.now(UTC).date().isoformat(),
        "versions": ", ".join(versions),
        "digest": sha256(in_order.tobytes()).hexdigest(),
    }


def false_claims(certificate: Certificate) -> list[str]:
    """Describe each certified bound whose own counts would fail on all of delta."""
    claims = []
    for line in certificate._lines():
        # A bound without errors may answer no row at all, and is then true anyway.
        if not (line.certified and line.errors):
            continue
        p_value = binom.cdf(line.errors, line.rows, line.level)
        is_false = p_value > (1 - line.confidence_level) * (1 + _BUDGET_ROUNDING)
        if line.max_labels is not None:  # It may have passed on the first of its rows.
            is_false = line.errors > line.level * line.rows
        if is_false:
            where = "" if line.subgroup is None else f" in subgroup {line.subgroup!r}"
            claims.append(
                f"{name_bound(line)}={line.level:g}{where} has {line.errors} errors in "
                f"{line.rows} rows"
            )
    return claims


def confirm(certificate: Certificate, accepted: NDArray, tested: NDArray) -> None:
    """Fail unless the model answers just the rows that passed the tests."""
    faults = false_claims(certificate)
    if n_differ := np.count_nonzero(accepted != tested):
        faults.append(f"{n_differ} certifying rows are decided otherwise than tested")
    if faults:
        raise RuntimeError(
            f"Nothing was certified, since the certificate failed its own check: "
            f"{'; '.join(faults[:MOST_NAMED])}. This is a bug in skreject. Please "
            "report it."
        )


def withdrawn(certificate: Certificate) -> Certificate:
    """Return the same record, with no bound certified and no rule."""
    n_bounds = len(certificate["bound"])
    changes = {"certified": [False] * n_bounds, "rule": [None] * n_bounds}
    return Certificate(**certificate | changes)
