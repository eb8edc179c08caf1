"""Watching a model's audited answers for a broken bound."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from skreject._base.loss import find_errors
from skreject._base.marker import (
    check_reject_label,
    could_be_marker,
    is_auto,
    resolve_marker,
)
from skreject._utils import params
from skreject._utils.inputs import listing, require_one_order
from skreject._utils.labels import (
    as_labels,
    codes_by_appearance,
    encode,
    find_marker,
    find_unlabelled,
    positions_in,
)
from skreject._utils.stored import Stored
from skreject._utils.tables import distinct, plain
from skreject._utils.training import check_groups
from skreject._utils.warn import warn
from skreject.metrics.outcomes import find_answered, read_classes, refuse_regression
from skreject.monitoring._evidence import Gambler
from skreject.monitoring._once import NONE_COUNTED, find_new_ids, read_ids

# The log of the largest evidence that is shown, which a float can still hold.
_MOST_SHOWN = 700.0
# An answer that is given this often in a batch, and is never true, looks like a marker.
_SUSPECT_COUNT = 20


class RiskMonitor(Stored, BaseEstimator):
    """Raise an alarm when the error rate among answers has risen above a bound.

    Feed it a random share of the *answered* rows, in the order of time, with their
    true labels. While the true risk is at most `max_risk`, the chance that it ever
    alarms is at most 1 - `confidence_level`, however often it is read. The size of the
    batches does not matter. Give the audits `ids`, and none is counted twice.

    **The rows must be independent.** Where errors come in clusters, as in one patient's
    visits, it alarms far too often unless you pass `groups` to :meth:`update`.

    Parameters
    ----------
    max_risk : float or dict, default=0.05
        The bound on the error rate. A dict bounds it among the answers of each
        predicted class, and lists every class, with None for no bound.
    confidence_level : float, default=0.95
        The probability that there is never a false alarm.
    reject_label : str, number or None, default="auto"
        The marker of the rows to skip. "auto" applies the estimators' rule to the
        classes. If those are not known, it is "reject" for text and -1 for numbers.
    labels : array-like of shape (n_classes,), default=None
        The model's classes, by default the keys of `max_risk`. Any other answer is
        then refused. Needed if -1 or "reject" is a class.

    Attributes
    ----------
    evidence_ : float
        The evidence against the bounds. It starts at 1, and alarms at
        ``1 / (1 - confidence_level)``.
    class_evidence_ : dict
        With a dict, the evidence against each class's bound. `evidence_` is their mean.
    alarm_ : bool
        Whether the evidence has ever reached that level. To begin again, make a new
        monitor.
    n_answers_, n_errors_ : int
        The answers that it has seen, and the wrong ones among them.

    See Also
    --------
    RiskThresholdWrapper : Certify a bound on the errors.
    AdaptiveThresholdWrapper : Keep an error budget as the data drifts.

    Notes
    -----
    The ids 7, 7.0 and "7" are one. Ids that do not name one case each are refused. That
    shows when one comes back with both another label and another answer, when over 5%
    come back with other labels, or when a batch has two versions of one. The last
    100,000 are kept as hashes, which take 1.2 MB in a pickle, and a longer log that is
    sent again is refused. :class:`AdaptiveThresholdWrapper` treats its ids alike.

    References
    ----------
    - A. Podkopaev and A. Ramdas, "Tracking the risk of a deployed model and detecting
      harmful distribution shifts", ICLR, 2022.
    - J. Shin, A. Ramdas and A. Rinaldo, "E-detectors: a nonparametric framework for
      sequential change detection", arXiv:2203.03532, 2022.

    Examples
    --------
    >>> from skreject import RiskMonitor
    >>> monitor = RiskMonitor(0.05)
    >>> monitor.update(["ok"] * 97 + ["bad"] * 3, ["ok"] * 100).alarm_
    False
    >>> monitor.update(["ok", "ok", "bad"] * 20, ["ok"] * 60).alarm_
    True
    """

    _parameter_rules: ClassVar[dict[str, params.Rule]] = {
        "max_risk": params.check_bound,
        "confidence_level": params.rule(params.check_real, 0, 1, ends="()"),
        "reject_label": check_reject_label,
    }
    # The state before the first answer.
    evidence_ = 1.0
    alarm_ = False
    n_answers_ = 0
    n_errors_ = 0
    class_evidence_: Mapping[Any, float] = {}
    _gamblers: tuple[tuple[Any, Gambler], ...] = ()
    _last_group: str | None = None
    _counted = NONE_COUNTED

    def __init__(
        self,
        max_risk: float | Mapping[Any, float | None] = 0.05,
        *,
        confidence_level: float = 0.95,
        reject_label: Any = "auto",
        labels: ArrayLike | None = None,
    ) -> None:
        self.max_risk = max_risk
        self.confidence_level = confidence_level
        self.reject_label = reject_label
        self.labels = labels

    def update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        ids: ArrayLike | None = None,
    ) -> Self:
        """Take the next audited rows. A call that fails changes nothing.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,)
            The true labels. That of a rejected row may be missing.
        y_pred : array-like of shape (n_samples,)
            The output of `predict`. Rejected rows are skipped.
        groups : array-like of shape (n_samples,), default=None
            The day or patient of each row. Errors may then cluster within a group, and
            the bound is on the mean of the groups' error rates. A group must come whole
            in one call. Groups are taken in the order of their first rows.
        ids : array-like of shape (n_samples,), default=None
            The name of each case. One that is among the last 100,000 counted answers is
            skipped, so its first label stands. By default, the pandas index of `y_true`
            or `y_pred` if that has a name. Without ids, every answer counts.

        Returns
        -------
        self : RiskMonitor
            This monitor.
        """
        params.check_parameters(self)
        require_one_order(y_true=y_true, y_pred=y_pred, groups=groups, ids=ids)
        gamblers = self._check_bounds()
        classes = self._known_classes()
        answered, truths, answers, wrong = self._read(y_true, y_pred, classes)
        ids = read_ids(ids, len(answered), y_true, y_pred)
        is_new = np.ones(len(answers), dtype=bool)
        counted = self._counted
        if ids is not None:
            is_new, counted = find_new_ids(counted, ids[answered], (answers, truths))
        answers = answers[is_new]
        wrong = wrong[is_new]
        rows = np.flatnonzero(answered)[is_new]
        group, last_group = self._read_groups(groups, len(answered), rows)
        n_groups = group.max(initial=-1) + 1

        owner = positions_in(np.array([k for k, _ in gamblers], dtype=object), answers)
        total = np.full(n_groups + 1, -np.inf)
        last = {}
        for place, (label, gambler) in enumerate(gamblers):
            own = (owner == place) | (label is None)
            sizes = np.bincount(group[own], minlength=n_groups)
            errors = np.bincount(group[own & wrong], minlength=n_groups)
            has_answers = sizes > 0
            wealth = gambler.watch(errors[has_answers], sizes[has_answers])
            total = np.logaddexp(total, wealth[np.append(0, has_answers.cumsum())])
            last[label] = float(np.exp(min(wealth[-1], _MOST_SHOWN)))
        level = np.log(len(gamblers) / (1 - self.confidence_level))
        self.alarm_ = self.alarm_ or bool(total.max() >= level)
        self.evidence_ = sum(last.values()) / len(last)
        self.class_evidence_ = {} if None in last else last
        self.n_answers_ += len(wrong)
        self.n_errors_ += int(wrong.sum())
        self._gamblers = gamblers
        self._last_group = last_group
        self._counted = counted
        return self

    def _read_groups(
        self, groups: Any, n_rows: int, rows: NDArray
    ) -> tuple[NDArray, str | None]:
        """Return these rows' groups, counted as they appear, and the last's name."""
        if groups is None or not n_rows:
            return np.arange(len(rows)), self._last_group
        names = check_groups(groups, n_rows)
        codes = codes_by_appearance(names)[rows]
        names = names[rows]
        if not names.size:
            return codes, self._last_group
        if str(names[0]) == self._last_group:
            raise ValueError(
                f"The group {names[0]} was in the last update too. It would count as "
                "two, which makes false alarms likelier. Pass each group whole, in one "
                "call. If it is another group, give it another name."
            )
        return codes, str(names[-1])

    def _check_bounds(self) -> tuple[tuple[Any, Gambler], ...]:
        """Return each bounded class, or None for all, with a copy of its gambler."""
        given = self.max_risk
        bounds: Any = given if isinstance(given, Mapping) else {None: given}
        bounds = {plain(k): float(v) for k, v in bounds.items() if v is not None}
        if not bounds:
            raise params.refuse("max_risk", "a bound for at least one class", given)
        if not self._gamblers:
            return tuple((label, Gambler(level)) for label, level in bounds.items())
        if bounds != {label: gambler.max_risk for label, gambler in self._gamblers}:
            raise ValueError(
                "max_risk has changed, but the evidence so far is against the old "
                "bound. Make a new monitor."
            )
        return tuple((label, copy(gambler)) for label, gambler in self._gamblers)

    def _known_classes(self) -> NDArray | None:
        listed = list(self.max_risk) if isinstance(self.max_risk, Mapping) else None
        if self.labels is None:
            return None if listed is None else as_labels(listed, "max_risk")
        classes = read_classes(np.zeros(0), self.labels)
        if listed is not None and set(listed) != set(classes.tolist()):
            raise ValueError(
                f"max_risk lists {listing(listed)}, but labels are {listing(classes)}. "
                "List every class, with None for one that needs no bound."
            )
        return classes

    def _read(
        self, y_true: Any, y_pred: Any, classes: NDArray | None
    ) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Return a mask of the answered rows, and their labels, answers and errors."""
        y_pred = as_labels(y_pred, "y_pred")
        y_true = as_labels(y_true, "y_true", len(y_pred))
        marker = self._marker(y_true, y_pred, classes)
        answered = find_answered(y_pred, marker)
        if (unlabelled := answered & find_unlabelled(y_true)).any():
            raise ValueError(
                f"y_true has no label in the answered rows "
                f"{listing(np.flatnonzero(unlabelled))}. Pass only the audited rows."
            )
        y_true = y_true[answered]
        answers = y_pred[answered]
        if not answers.size:
            return answered, y_true, answers, answered[:0]
        if classes is not None:
            encode(answers, classes, "List it, or pass it as reject_label.")
        refuse_regression(y_true, answers, classes)
        wrong = find_errors(y_true, answers)
        if classes is None:
            self._check_strays(y_true, answers[wrong], marker)
        elif (is_stray := positions_in(classes, y_true) < 0).any():
            warn(
                f"y_true holds {listing(distinct(y_true[is_stray])[0])}, which count "
                f"as errors, since the classes are {listing(classes)}. Check that the "
                "labels are coded alike."
            )
        return answered, y_true, answers, wrong

    def _marker(self, y_true: NDArray, y_pred: NDArray, classes: NDArray | None) -> Any:
        seen = y_true[~find_unlabelled(y_true)] if classes is None else classes
        if classes is None:
            is_text = any(isinstance(v, str) for v in [*seen[:1], *y_pred[:1]][:1])
            classes = np.array(["" if is_text else 0])
        marker = resolve_marker(self.reject_label, classes)
        if find_marker(seen, marker).any():
            raise ValueError(
                f"The marker {marker!r} is also a class, so rejections cannot be told "
                "from answers. Make a new monitor, with the model's classes_ as labels "
                "or its reject_label_ as reject_label."
            )
        return marker

    def _check_strays(self, y_true: NDArray, errors: NDArray, marker: Any) -> None:
        """Without the classes, look among the wrong answers for another marker."""
        values, codes = distinct(errors)
        truths = set(distinct(y_true)[0])
        way_out = "Pass the model's classes_ as labels, or its marker as reject_label."
        for value, count in zip(values, np.bincount(codes), strict=True):
            if value in truths:
                continue
            guessed = is_auto(self.reject_label) and could_be_marker(value, y_true)
            if guessed or (marker is not None and value == str(marker)):
                raise ValueError(
                    f"y_pred holds {value!r}, which may mark a rejection. {way_out}"
                )
            if count >= _SUSPECT_COUNT:
                warn(
                    f"y_pred holds {value!r} {count} times, and y_true never. It "
                    f"counts as a wrong answer, and not as rejected. {way_out}"
                )
