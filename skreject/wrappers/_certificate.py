"""The record of what a `RiskThresholdWrapper` certified."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.utils import Bunch

from skreject._core.inputs import listing
from skreject._core.report import write_table
from skreject._core.tables import plain
from skreject._core.warn import warn
from skreject._gates.gate import Rating
from skreject._gates.policy import Bound, Certified

# A message names no more bounds than fit on a screen.
_MOST_NAMED = 8
# Parts of delta that are added up again may exceed it by this share.
_BUDGET_ROUNDING = 1e-9


class Certificate(Bunch):
    """A dict of columns, with an entry for each bound. It prints as a table."""

    def __repr__(self) -> str:
        has_subgroups = any(name is not None for name in self["subgroup"])
        table = [
            ["subgroup", "bound", "level", "threshold", "rows", "errors", "coverage"]
        ]
        for line in self._lines():
            threshold = f"{line.threshold:.6g}" if line.certified else "not certified"
            coverage = "-" if np.isnan(line.coverage) else f"{line.coverage:.3f}"
            names = [str(line.subgroup), _name(line), f"{line.level:g}"]
            table.append(
                [*names, threshold, str(line.rows), str(line.errors), coverage]
            )
        if not has_subgroups:
            table = [row[1:] for row in table]
        n_titles = 2 if has_subgroups else 1
        return (
            f"{write_table([table], n_titles)}\n\nThe bounds hold "
            f"together with a probability of {self['confidence_level'][0]:g}."
        )

    def _lines(self) -> list[Bunch]:
        return [
            Bunch(**dict(zip(self, row, strict=True)))
            for row in zip(*self.values(), strict=True)
        ]


def _name(line: Bunch) -> str:
    return line.bound if line.label is None else f"{line.bound}[{line.label!r}]"


def write_certificate(
    tested: Certified,
    rating: Rating,
    accepted: NDArray,
    subgroups: list[Any],
    classes: NDArray,
    confidence_level: float,
) -> Certificate:
    """Count how the certifying rows fare, of which the model answers the `accepted`."""
    sizes = np.bincount(rating.subgroup, minlength=len(subgroups))
    n_rated = np.bincount(rating.subgroup, rating.is_rated, len(subgroups))
    lines = []
    for bound in tested.bounds:
        answered = accepted[bound.rows]
        coverage = float(answered.mean()) if answered.size else np.nan
        n_counted = len(answered)
        if bound.kind == "max_risk" and answered.size:
            n_counted = int(answered.sum())
            # A vetoed row has no predicted class, so it counts against all alike.
            coverage *= float(n_rated[bound.subgroup] / sizes[bound.subgroup])
        line = {
            "subgroup": subgroups[bound.subgroup],
            "bound": bound.kind,
            "label": None if bound.code is None else plain(classes[bound.code]),
            "level": bound.level,
            "confidence_level": confidence_level,
            "certified": bound.is_certified,
            "threshold": _lowest_threshold(bound, tested.gate.threshold),
            "rows": n_counted,
            "errors": int((answered & rating.wrong[bound.rows]).sum()),
            "coverage": coverage,
            "rows_needed": bound.rows_needed,
        }
        lines.append(line)
    return Certificate(**{key: [line[key] for line in lines] for key in lines[0]})


def _lowest_threshold(bound: Bound, thresholds: NDArray) -> float:
    """A bound on misses sets the thresholds of the other classes."""
    if bound.kind == "max_miss":
        return float(np.delete(thresholds[bound.subgroup], bound.code or 0).min())
    return float(np.min(thresholds[bound.cell]))


def _false_claims(certificate: Certificate) -> list[str]:
    """Describe each certified bound whose own counts would fail on all of delta."""
    claims = []
    for line in certificate._lines():
        # A bound without errors may answer no row at all, and is then true anyway.
        if not (line.certified and line.errors):
            continue
        p_value = binom.cdf(line.errors, line.rows, line.level)
        if p_value > (1 - line.confidence_level) * (1 + _BUDGET_ROUNDING):
            where = "" if line.subgroup is None else f" in subgroup {line.subgroup!r}"
            claims.append(
                f"{_name(line)}={line.level:g}{where} has {line.errors} errors in "
                f"{line.rows} rows"
            )
    return claims


def confirm(certificate: Certificate, accepted: NDArray, tested: NDArray) -> None:
    """Fail unless the model answers just the rows that passed the tests."""
    faults = _false_claims(certificate)
    if n_differ := np.count_nonzero(accepted != tested):
        faults.append(f"{n_differ} certifying rows are decided otherwise than tested")
    if faults:
        raise RuntimeError(
            f"Nothing was certified, since the certificate failed its own check: "
            f"{'; '.join(faults[:_MOST_NAMED])}. This is a bug in skreject. Please "
            "report it."
        )


def warn_if_false(certificate: Certificate) -> None:
    """Warn of a stored certificate that its own counts contradict."""
    if claims := _false_claims(certificate):
        warn(
            "This stored model does not keep its promise: on the certifying rows, "
            f"{'; '.join(claims[:_MOST_NAMED])}. Version 0.2 could lose a threshold to "
            "rounding. The model answers as it did. To restore the guarantee, certify "
            "it again with model.certify(X, y), on fresh labelled rows."
        )


def describe_failures(
    certificate: Certificate, bounds: list[Bound], wrong: NDArray, has_subgroups: bool
) -> str:
    """Name each bound that was not certified, with the rows that it needs and had."""
    failures = []
    for line, bound in zip(certificate._lines(), bounds, strict=True):
        if line.certified:
            continue
        where = f" in subgroup {line.subgroup!r}" if has_subgroups else ""
        needs = "accepted certifying rows"
        had = f"{len(bound.rows)} certifying rows"
        lost = "every row there" if has_subgroups else "every row"
        if line.bound == "max_miss":
            needs = "certifying rows of that class"
            lost = "every other answer"
        elif line.label is not None:
            had = f"{len(bound.rows)} such answers"
            lost = "every such answer"
        failures.append(
            f"For {_name(line)}={line.level:g}{where}, {lost} will be rejected. It "
            f"takes at least {line.rows_needed} {needs} without an error, and more for "
            f"each error. There were {had}, {wrong[bound.rows].sum()} of them wrong. "
        )
    if (rest := len(failures) - _MOST_NAMED) > 0:
        failures[_MOST_NAMED:] = [f"certificate_ lists {rest} more. "]
    return "".join(failures)


def describe_strays(y: NDArray, classes: NDArray) -> str:
    """Name the labels that are no class of the model, if there are any."""
    known = set(classes.tolist())
    strays = [label for label in y.tolist() if label not in known]
    if not strays:
        return ""
    return (
        f"{len(strays)} certifying rows have the labels "
        f"{listing(list(dict.fromkeys(strays)))}, which the model has never had, so "
        f"they count as errors. Its classes are {listing(classes)}: check that the "
        "labels are coded alike. "
    )
