"""Checks of ids, prices and bought values, shared by the learner and the store."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject._core.inputs import as_labels, is_missing, listing, plain
from skreject._core.params import check_positive, refuse


class PurchaseError(RuntimeError, ValueError):
    """A candidate's values could not be had.

    The oracle failed or gave unusable values, a needed cell of X is missing, or the
    purchase would pass `max_spend`. The message names the candidate and the rows.
    """


def as_money(amount: float) -> Fraction:
    """Return the decimal that was meant, so that three times 0.1 fits into 0.3."""
    return Fraction(str(amount))


def check_prices(prices: Any) -> dict[Any, float]:
    """Return a price a row for each name given."""
    if prices is None:
        return {}
    if not isinstance(prices, Mapping):
        raise refuse("prices", "None or a dict from candidate to price", prices)
    return {plain(k): check_positive(f"prices[{k!r}]", v) for k, v in prices.items()}


def check_ids(ids: Any) -> NDArray:
    """Return ids as integers or text. Whole floats, as in an array X, are integers."""
    ids = as_labels(ids, "ids")
    if ids.dtype.kind in "iuU":
        return ids
    exact = 2 ** (np.finfo(ids.dtype).nmant + 1) if ids.dtype.kind == "f" else 2**53
    clean = []
    for row, value in enumerate(map(plain, ids)):
        if isinstance(value, float) and value.is_integer() and abs(value) < exact:
            value = int(value)
        if isinstance(value, float) or is_missing(value):
            raise ValueError(
                f"The id in row {row} is {value!r}. Ids must be text, or whole numbers "
                "that their dtype holds exactly, and none may be missing."
            )
        clean.append(value)
    if all(isinstance(value, int) and abs(value) < 2**63 for value in clean):
        return np.array(clean, dtype=np.int64)
    return np.array(clean, dtype=object)


def as_numbers(cells: Any) -> tuple[NDArray, NDArray]:
    """Return cells as floats, and a mask of those that are present but no number."""
    if sparse.issparse(cells):
        cells = cells.toarray()
    cells = np.asarray(cells, dtype=object if isinstance(cells, list | tuple) else None)
    if cells.dtype.kind in "biuf":
        values = cells.astype(np.float64)
        return values, np.isinf(values)
    values, unusable = np.full(cells.shape, np.nan), np.zeros(cells.shape, dtype=bool)
    for place, cell in np.ndenumerate(cells):
        if isinstance(plain(cell), Number):
            values[place] = cell
        else:
            unusable[place] = not is_missing(cell)
    return values, unusable | np.isinf(values)


def ask(
    oracle: Callable[..., Any], name: Any, ids: NDArray, width: int | None
) -> NDArray:
    """Call the oracle, and return a row for each id. Unusable cells become NaN."""
    try:
        answer = oracle(name, ids.copy())
    except PurchaseError:
        raise
    except Exception as error:
        raise PurchaseError(
            f"The oracle failed for candidate {name!r}, ids {listing(ids)}: {error!r}. "
            "With a CachedOracle, a new run pays only for what is still missing."
        ) from error
    if hasattr(answer, "loc") and _is_reordering(answer.index, ids):
        answer = answer.reindex(ids)
    values, unusable = as_numbers(answer)
    values[unusable] = np.nan
    shape = values.shape
    if values.ndim == 1:
        values = values[:, None]
    if (
        values.ndim != 2
        or len(values) != len(ids)
        or values.shape[1] != (width or values.shape[1] or 1)
    ):
        raise PurchaseError(
            f"The oracle returned shape {shape} for candidate {name!r}, ids "
            f"{listing(ids)}. Expected a row for each id: "
            f"({len(ids)}, {width or 'n'})."
        )
    return values


def require_numbers(values: NDArray, name: Any, ids: NDArray) -> NDArray:
    """Return the oracle's values, unless some id got none."""
    if (bad := np.isnan(values).any(axis=1)).any():
        raise PurchaseError(
            f"The oracle returned NaN, infinity or text for candidate {name!r}, ids "
            f"{listing(ids[bad])}. It must give finite numbers: impute or encode there."
        )
    return values


def _is_reordering(index: Any, ids: NDArray) -> bool:
    """Tell whether a pandas answer is labelled with the ids, as after a database query.

    An index that counts from 0 says nothing about the rows, even if the ids do too.
    """
    labels = index.tolist()
    counts = labels == list(range(len(labels)))
    return not counts and len(labels) == len(ids) and set(labels) == set(ids.tolist())
