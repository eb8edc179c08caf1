"""What a rejector makes of some rows, in the form that people read."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from skreject._base.details import names_after, no_details
from skreject._base.gate import Verdict
from skreject._base.parts import reach
from skreject._base.rejector import Rejector
from skreject._base.unwrapping import (
    final_estimator,
    transform,
    transformers_of,
    unwrap,
    verdict_of,
)
from skreject._utils import tables
from skreject._utils.inputs import require_one_order
from skreject._utils.params import check_option
from skreject._utils.rows import counted_as
from skreject._utils.stored import Stored

_COLUMNS = ("label", "accepted", "accept_proba", "confidence", "reason", "detail")
Row = namedtuple("Row", _COLUMNS)  # type: ignore[misc]
_REASONS = np.array(["uncertain", ""])


@dataclass(frozen=True, eq=False)
class Decision(Stored, Sequence):
    """What a rejector makes of some rows. :func:`decide` returns it.

    It behaves as a table. A slice, a mask or a list of positions gives the `Decision`
    of those rows, one position gives a named tuple, and a name gives a column. The
    metrics take it in place of the output of `predict`. For a frame that has the index
    of X, call :meth:`to_frame`.

    Attributes
    ----------
    label : ndarray of shape (n_samples,)
        The best guess. Always a real class, also for a rejected row.
    accepted : ndarray of bool of shape (n_samples,)
        Whether `predict` answers the row.
    accept_proba : ndarray of shape (n_samples,)
        The probability of answering: 0 or 1, except on a randomised tie.
    confidence : ndarray of shape (n_samples,)
        Higher is more willing to answer. It is -inf for a vetoed row.
    reason : ndarray of str of shape (n_samples,)
        "" for an accepted row, "veto" for one that no confidence would let through,
        and else "uncertain".
    detail : ndarray of object of shape (n_samples,)
        For a vetoed row, the cause in words, such as "income: missing". Else "".
    """

    # The library of X and its index, if it had them. A slot is no column in `vars`.
    __slots__ = ("_home",)
    _home: ClassVar[tuple[str | None, Any]]

    label: NDArray
    accepted: NDArray
    accept_proba: NDArray
    confidence: NDArray
    reason: NDArray
    detail: NDArray

    def __post_init__(self) -> None:
        self._settle(None, None)

    def _settle(self, library: str | None, index: Any) -> Self:
        object.__setattr__(self, "_home", (library, index))
        return self

    def _require_order_of(self, **others: Any) -> None:
        """Refuse pandas objects that have the index of X, but in another order."""
        _, index = self._home
        if index is not None:
            require_one_order(X=index.to_frame(), **others)

    def __len__(self) -> int:
        return len(self.label)

    def __iter__(self) -> Iterator[Row]:
        return map(Row, *(getattr(self, name).tolist() for name in _COLUMNS))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return vars(self)[key]
        if isinstance(key, int | np.integer):
            return next(iter(self[[key]]))
        library, index = self._home
        if hasattr(key, "loc"):
            self._require_order_of(mask=key)
        if not isinstance(key, slice):
            key = np.asarray(key) if len(key) else slice(0)
        rows = Decision(**{name: column[key] for name, column in vars(self).items()})
        return rows._settle(library, None if index is None else index[key])

    def to_frame(self, library: str | None = None) -> Any:
        """Return a data frame with a column for each attribute, and the index of X.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, default=None
            By default that of X, or pandas if X was no frame or series.

        Returns
        -------
        frame : data frame of shape (n_samples, 6)
            With a pandas X, it lines up with that in ``X.join(frame)``.
        """
        check_option("library", library, (None, "pandas", "polars", "pyarrow"))
        own, index = self._home
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return tables.build_frame(columns, library or own or "pandas", index)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_home": self._home}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._settle(*vars(self).pop("_home"))


def decide(model: Any, X: Any) -> Decision:
    """Return each row's label and confidence, whether it is answered, and if not, why.

    Parameters
    ----------
    model : estimator
        A fitted rejector, inside any nesting of ``Pipeline``, search object and
        ``FrozenEstimator``.
    X : array-like of shape (n_samples, n_features)
        Rows as `model` takes them.

    Returns
    -------
    decision : Decision
        A table with an entry for each row. It does not depend on `reject_label`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skreject import RejectOptionClassifier, decide
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RejectOptionClassifier(GaussianNB(), cost=0.1).fit(X, y)
    >>> decision = decide(model, X[[0, 50]])
    >>> decision.label, decision.accepted
    (array([0, 1]), array([ True, False]))
    >>> decision[1].reason
    'uncertain'
    """
    home = tables.home_of(X)
    if tables.has_no_rows(X):
        return decide_after((), model, X)._settle(*home)
    return decide_after(transformers_of(model), *unwrap(model, X))._settle(*home)


def decide_after(steps: tuple[Any, ...], rejector: Any, X: Any) -> Decision:
    """As `decide`, for X after these steps, which can name its columns."""
    verdict = verdict_of(rejector, X)
    vetoed = np.flatnonzero(~verdict.is_rated)
    reason = _REASONS.take(verdict.accepted.view(np.int8))
    reason[vetoed] = "veto"
    detail = no_details(len(reason))
    if vetoed.size:
        rows = tables.take_rows(X, vetoed)
        with counted_as(vetoed):
            detail[vetoed] = _explain(steps, rejector, rows, verdict.take(vetoed))
    return Decision(
        label=final_estimator(rejector).classes_[verdict.code],
        accepted=verdict.accepted,
        accept_proba=verdict.chance.astype(np.float64),
        confidence=verdict.confidence.astype(np.float64),
        reason=reason,
        detail=detail,
    )


def _explain(
    steps: tuple[Any, ...], rejector: Any, X: Any, verdict: Verdict
) -> NDArray:
    """Ask each rejector, from the outside in, about the rows that are left."""
    details = no_details(len(verdict.code))
    names = tables.headers(X) or names_after(steps, [])
    rows = np.arange(len(details))
    for transformers, part in reach(rejector):
        if isinstance(part, Rejector) and rows.size:
            inputs = transform(transformers, tables.take_rows(X, rows))
            own_names = names_after(transformers, names)
            details[rows] = part._explain(inputs, verdict.take(rows), own_names)
            rows = rows[details[rows] == ""]
    # A veto that judges a row by its batch may not own to it a second time.
    details[rows] = "flagged by a veto"
    return details
