"""The record of what a `RiskThresholdWrapper` certified."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.utils import Bunch

from skreject._core.report import write_table
from skreject._core.warn import warn
from skreject._gates.gate import Verdict
from skreject._gates.policy import Bound

_COLUMNS = [
    "subgroup",
    "bound",
    "label",
    "level",
    "confidence_level",
    "certified",
    "threshold",
    "rows",
    "errors",
    "coverage",
    "rows_needed",
]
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
        table = [row[not has_subgroups :] for row in table]
        return (
            f"{write_table([table], n_titles=1 + has_subgroups)}\n\nThe bounds hold "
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
    bounds: list[Bound],
    verdict: Verdict,
    thresholds: NDArray,
    subgroups: list[Any],
    classes: list[Any],
    confidence_level: float,
) -> Certificate:
    """Count how the certifying rows fared under the thresholds that were set."""
    lines = []
    erring = verdict.accepted & verdict.wrong
    sizes = np.bincount(verdict.subgroup, minlength=len(subgroups))
    n_rated = np.bincount(verdict.subgroup, verdict.is_rated, len(subgroups))
    for bound in bounds:
        answered, is_miss = verdict.accepted[bound.rows], bound.kind == "max_miss"
        gated = np.arange(len(classes)) != bound.code
        if not (is_miss or bound.code is None):
            gated = ~gated
        coverage = float(answered.mean()) if answered.size else np.nan
        if answered.size and not is_miss:
            # A vetoed row has no predicted class, so it counts against all alike.
            coverage *= float(n_rated[bound.subgroup] / sizes[bound.subgroup])
        lines.append(
            (
                subgroups[bound.subgroup],
                bound.kind,
                None if bound.code is None else classes[bound.code],
                bound.level,
                confidence_level,
                bound.is_certified,
                float(thresholds[bound.subgroup, gated].min()),
                len(answered) if is_miss else int(answered.sum()),
                int(erring[bound.rows].sum()),
                coverage,
                bound.rows_needed,
            )
        )
    columns = map(list, zip(*lines, strict=True))
    return Certificate(**dict(zip(_COLUMNS, columns, strict=True)))


def _false_claims(certificate: Certificate) -> list[str]:
    """Describe each certified bound whose own counts would fail on all of delta."""
    claims = []
    for line in certificate._lines():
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
            f"{'; '.join(faults[:_MOST_NAMED])}. If `by` gives a row the same subgroup "
            "in every batch, this is a bug in skreject. Please report it."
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
        lost = "every row" + " there" * has_subgroups
        if line.bound == "max_miss":
            needs, lost = "certifying rows of that class", "every other answer"
        elif line.label is not None:
            had, lost = f"{len(bound.rows)} such answers", "every such answer"
        failures.append(
            f"For {_name(line)}={line.level:g}{where}, {lost} will be rejected. It "
            f"takes at least {line.rows_needed} {needs} without an error, and more for "
            f"each error. There were {had}, {wrong[bound.rows].sum()} of them wrong. "
        )
    if (rest := len(failures) - _MOST_NAMED) > 0:
        failures[_MOST_NAMED:] = [f"certificate_ lists {rest} more. "]
    return "".join(failures)
