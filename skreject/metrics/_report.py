"""A table of coverage, selective risk and loss, overall and for parts of the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skreject._base.costs import read_cost
from skreject._base.gate import split_rows
from skreject._base.loss import answer_loss, rejection_loss
from skreject._utils.inputs import require_one_order
from skreject._utils.labels import codes_by_appearance, encode
from skreject._utils.params import check_cost, check_flag, check_integer, check_real
from skreject._utils.report import Sheet
from skreject._utils.subgroups import Subgroups
from skreject._utils.training import check_groups
from skreject.metrics._intervals import clopper_pearson, korn_graubard
from skreject.metrics._report_tables import lay_out
from skreject.metrics.outcomes import Outcomes, read_outcomes

_REPEATS_NOTE = (
    "Weights count as repeats of a row. If they scale up a sample, such as an"
    "\naudit, the intervals are too narrow: report on the sample without weights."
)
_POOLED_NOTE = (
    "The classes shown have the most errors or the lowest coverage, some by chance."
    "\nFor all classes, pass output_dict=True."
)
_RATIO_NOTE = "The ratio is a group's share of rejected rows over that of group {!r}."
_GUESSES_NOTE = (
    "For the loss of answering every row, pass decide(model, X) in place of y_pred."
)
# The text lists up to so many classes. Of more, it shows the worst and pools the rest.
_MOST_CLASSES = 30
_N_WITH_MOST_ERRORS = 10
_N_WITH_LEAST_COVERAGE = 5


def rejection_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    cost: float | ArrayLike | None = None,
    cost_matrix: ArrayLike | None = None,
    groups: Any = None,
    clusters: ArrayLike | None = None,
    confidence_level: float = 0.95,
    digits: int = 3,
    output_dict: bool = False,
    reject_label: Any = "auto",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> str | dict[str, Any]:
    """Report the rejections, errors and losses overall, by class and by group.

    A good overall coverage can hide a class or a group that is mostly rejected. A
    line for a true class says how its rows fare. A line for a predicted class says
    how often that answer is wrong, and has no coverage. Of more than 30 classes, the
    text shows those with the most errors or the lowest coverage, and pools the others.

    **The intervals need independent rows.** Where errors come in clusters, as in one
    patient's visits, they are too narrow unless you pass `clusters`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,) or Decision
        The output of `predict`, with the marker for rejected rows, or of
        :func:`~skreject.decide`. Only that shows what answering every row would lose.
    cost : float or array-like of shape (n_samples,), default=None
        What a rejection costs, an error costing 1. With it, each line has the mean
        loss of its rows, and a second table compares the loss with those of answering
        and of rejecting every row. Money that a cascade spends is not counted.
    cost_matrix : array-like, default=None
        What each answer costs, in the units of `cost`, such as money. It is as for
        :func:`rejection_risk`.
    groups : array-like of shape (n_samples,) or (n_samples, n_columns), default=None
        A column to break the figures down by. Missing values form the group None.
        Several columns, in a table or a list, give a line for each combination that
        occurs, named by a tuple. A group's *rejection ratio* is its share of rejected
        rows over that of the largest group.
    clusters : array-like of shape (n_samples,), default=None
        The patient or day of each row. The rates stay the same, and their intervals
        widen as far as the clusters differ (Korn and Graubard, 1998). They are then
        approximate, and need some 30 clusters. Any `sample_weight` may be used.
    confidence_level : float, default=0.95
        The level of each two-sided exact (Clopper-Pearson) interval.
    digits : int, default=3
        Decimals in the text.
    output_dict : bool, default=False
        Whether to return the figures instead of text.
    reject_label : str, number or None, default="auto"
        The marker. "auto" applies the estimators' rule to `labels`.
    labels : array-like of shape (n_classes,), default=None
        The model's classes. By default, those in `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        Whole weights count as repeated rows. With any other weights no exact
        interval exists, and the intervals are NaN. Do not pass the weights that
        scale a sample up to its population: the intervals would be too narrow.

    Returns
    -------
    report : str or dict
        A notebook shows the text as a table. The dict is ``{"overall": line,
        "classes": {true label: line}, "predicted": {label: line}}``, with ``"groups":
        {group: line}`` if asked for. A line has the keys "support", "accepted",
        "rejected", "errors", "coverage", "coverage_interval", "selective_risk" and
        "selective_risk_interval". A group's also has "rejection_ratio". With a `cost`,
        all have the means "loss", "loss_answering_all" and "loss_rejecting_all". What
        is undefined is NaN, or "-" in text.

    Examples
    --------
    >>> from skreject.metrics import rejection_report
    >>> y_true, y_pred = ["a", "a", "b", "b"], ["a", "reject", "a", "b"]
    >>> report = rejection_report(y_true, y_pred, cost=0.2, output_dict=True)
    >>> [report["overall"][key] for key in ("rejected", "errors", "loss")]
    [1, 1, 0.3]
    >>> print(rejection_report(y_true, y_pred))  # doctest: +ELLIPSIS
                  support  rejected  errors  coverage    95% interval ...
    overall             4         1       1     0.750  [0.194, 0.994] ...
    """
    level = check_real("confidence_level", confidence_level, 0, 1, ends="()")
    check_integer("digits", digits, 0)
    check_flag("output_dict", output_dict)
    require_one_order(y_true=y_true, groups=groups, clusters=clusters)
    outcomes = read_outcomes(y_true, y_pred, reject_label, labels, sample_weight)
    n_rows = len(outcomes.y_true)
    weights = np.ones(n_rows) if outcomes.weights is None else outcomes.weights
    counts = np.array([weights, outcomes.answered, outcomes.answered * outcomes.loss()])
    losses = _weigh_losses(outcomes, cost, cost_matrix, weights)
    whole = bool((weights % 1 == 0).all())
    if clusters is not None:
        clusters = codes_by_appearance(check_groups(clusters, n_rows, "clusters"))

    def lines(names: list[Any], codes: NDArray, rows: Any = ...) -> dict[Any, Any]:
        found = {}
        places = np.arange(n_rows)[rows]
        for name, members in zip(names, split_rows(codes, len(names)), strict=True):
            own = places[members]
            own_clusters = None if clusters is None else clusters[own]
            found[name] = _line(counts[:, own], own_clusters, level, whole)
            for key, values in losses.items():
                found[name][key] = _ratio(values[own].sum(), weights[own].sum())
        return found

    def class_lines(
        names: list[Any], codes: NDArray, rows: Any = ...
    ) -> dict[Any, Any]:
        found = lines(names, codes, rows)
        if output_dict or len(names) <= _MOST_CLASSES:
            return found
        worst = _find_worst(list(found.values()))
        places = np.full(len(names), len(worst))
        places[worst] = np.arange(len(worst))
        others = _Others(len(names) - len(worst))
        return lines([*(names[k] for k in worst), others], places[codes], rows)

    codes = encode(outcomes.y_true, outcomes.classes, "List every class in labels.")
    report: dict[str, Any] = lines(["overall"], np.zeros_like(codes))
    report["classes"] = class_lines(outcomes.classes.tolist(), codes)
    answered = outcomes.accept_proba > 0
    answers = outcomes.answers[answered]
    names = list(dict.fromkeys([*outcomes.classes.tolist(), *answers.tolist()]))
    codes = encode(answers, np.array(names, dtype=object), "")
    report["predicted"] = class_lines(names, codes, answered)
    for line in report["predicted"].values():  # A rejected row has no prediction.
        line.update(
            rejected=np.nan, coverage=np.nan, coverage_interval=(np.nan, np.nan)
        )
    notes = []
    if groups is not None:
        report["groups"] = lines(*Subgroups.of(groups, n_rows, "groups"))
        notes.append(_RATIO_NOTE.format(_compare_rejections(report["groups"])))
    if output_dict:
        return report
    if losses and not outcomes.has_guesses:
        notes.append(_GUESSES_NOTE)
    if len(names) > _MOST_CLASSES:
        notes.append(_POOLED_NOTE)
    if whole and weights.max() > 1 and clusters is None:
        notes.append(_REPEATS_NOTE)
    return Sheet([*lay_out(report, level, digits), *notes])


def _weigh_losses(
    outcomes: Outcomes, cost: Any, cost_matrix: Any, weights: NDArray
) -> dict[str, NDArray]:
    """Return each row's weighted loss as decided, and under the two baselines."""
    if cost is None:
        if cost_matrix is not None:
            raise ValueError(
                "cost_matrix needs cost too, which is what a rejection costs in the "
                "same units."
            )
        return {}
    cost = read_cost(cost, len(weights))
    if cost_matrix is None:
        check_cost("cost", float(np.min(cost)))
    if_answered = np.full(len(weights), np.nan)
    if outcomes.has_guesses:
        guesses = outcomes.y_true, outcomes.answers, outcomes.classes
        if_answered = answer_loss(*guesses, cost_matrix)
    loss = rejection_loss(outcomes.loss(cost_matrix), outcomes.accept_proba, cost)
    return {
        "loss": weights * loss,
        "loss_answering_all": weights * if_answered,
        "loss_rejecting_all": weights * cost,
    }


def _compare_rejections(lines: dict[Any, dict[str, Any]]) -> Any:
    """Give each group its rejection ratio, and return the name of the largest."""
    largest = max(lines, key=lambda name: lines[name]["support"])
    usual = _ratio(lines[largest]["rejected"], lines[largest]["support"])
    for line in lines.values():
        own = _ratio(line["rejected"], line["support"])
        line["rejection_ratio"] = _ratio(own, usual)
    return largest


def _ratio(part: float, whole: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.divide(part, whole))


@dataclass(frozen=True)
class _Others:
    """The name of the line that pools some classes, which no label can equal."""

    n_classes: int

    def __str__(self) -> str:
        return f"({self.n_classes} others)"


def _find_worst(lines: list[dict[str, Any]]) -> list[int]:
    """Return the places of the lines with most errors, then of those least covered."""
    errors = np.array([line["errors"] for line in lines])
    coverages = np.array([line["coverage"] for line in lines])
    by_errors = [k for k in np.argsort(-errors, kind="stable") if errors[k] > 0]
    by_coverage = [k for k in np.argsort(coverages, kind="stable") if coverages[k] < 1]
    worst = by_errors[:_N_WITH_MOST_ERRORS] + by_coverage[:_N_WITH_LEAST_COVERAGE]
    return list(dict.fromkeys(worst))


def _line(
    counts: NDArray, clusters: NDArray | None, level: float, whole: bool
) -> dict[str, Any]:
    """`counts` has each row's weight, as a row, as an answer and as an error."""
    support, accepted, errors = counts.sum(axis=1)
    totals = np.array([support, accepted, support - accepted, errors])
    keys = "support", "accepted", "rejected", "errors"
    line = dict(zip(keys, totals.astype(int if whole else float).tolist(), strict=True))
    for name, (trials, hits) in (
        ("coverage", counts[:2]),
        ("selective_risk", counts[1:]),
    ):
        line[name] = _ratio(hits.sum(), trials.sum())
        interval = np.nan, np.nan
        if trials.any() and clusters is not None:
            interval = korn_graubard(hits, trials, clusters, level)
        elif trials.any() and whole:
            interval = clopper_pearson(hits.sum(), trials.sum(), level)
        line[f"{name}_interval"] = interval
    return line
