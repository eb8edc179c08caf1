"""Telling rows that were passed again from rows that merely have the same values.

A row is given by its *print*, a number that only equal rows share. Many kinds of data
have natural copies, so a match alone shows nothing. It counts only if a new sample from
the same source would hardly ever match so often.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

# New rows are taken for old ones at most this often.
_CHANCE = 1e-5
# In single precision, up to this share of distinct prints coincide.
_NEXT_TO_NO_COPIES = 0.01
# A sketch of so many prints takes 16 kB.
_SKETCH_SIZE = 4096
# Any large odd number will do.
_BASE = np.uint64(0x9E3779B97F4A7C15)


def sketch(prints: NDArray) -> NDArray:
    """Return the least prints, which are a random part of the rows with all copies.

    A third copy is the last that matters. The final entry is where the part ends.
    """
    values, counts = np.unique(prints.astype(np.float32), return_counts=True)
    kept = np.repeat(values, counts.clip(max=3))
    return np.append(kept, np.float32(np.inf))[: _SKETCH_SIZE + 1].copy()


def are_among(old: NDArray, n_old: int, new: NDArray) -> bool:
    """Tell whether some new rows are among the `n_old` that have the sketch `old`."""
    end = old[-1]
    old = old[old < end]
    single = new.astype(np.float32)
    new_part = single[single < end]
    if not _share_too_many(old, new_part, n_old / (n_old + len(new))):
        return False
    # Rows whose copies were dropped are no sample of the same source. But such a row is
    # found among the others no more often than one of those has a copy.
    of_old = _share_with_copies(old)
    of_new = _share_with_copies(new)
    if min(of_old, of_new) > _NEXT_TO_NO_COPIES:
        return True
    if of_old <= of_new:
        return _are_found_too_often(old, new_part, of_new)
    return _are_found_too_often(new_part, old, of_old)


def find_copies(old: NDArray, new: NDArray) -> NDArray:
    """Mark one new row for each old one that it equals, unless chance explains that."""
    old_share = len(old) / max(len(old) + len(new), 1)
    if not _share_too_many(old, new, old_share):
        return np.zeros(len(new), dtype=bool)
    return np.asarray(count_earlier(new) < _count_each(new, old))


def count_earlier(values: NDArray) -> NDArray:
    """Return how many equal values come before each one."""
    order = np.argsort(values, kind="stable")
    ranked = values[order]
    n_earlier = np.empty(len(values), dtype=np.intp)
    n_earlier[order] = np.arange(len(values)) - np.searchsorted(ranked, ranked)
    return n_earlier


def count_resent(old: NDArray, new: NDArray) -> int:
    """Return how many rows at the start of `new` repeat a stretch of `old` in order.

    The stretch must reach the end of one of them. Its order tells even where every row
    has many natural copies.
    """
    starts = np.flatnonzero(old == new[0])
    if not starts.size:
        return 0
    # A stretch is compared by its polynomial in the prints' bits, modulo 2**64.
    powers = np.full(len(old), _BASE).cumprod()
    of_old = np.append(np.uint64(0), (old.view(np.uint64) * powers).cumsum())
    head = new[: len(old)]
    of_new = (head.view(np.uint64) * powers[: len(head)]).cumsum()
    lengths = np.minimum(len(old) - starts, len(new))
    stretches = of_old[starts + lengths] - of_old[starts]
    is_same = stretches * _BASE == of_new[lengths - 1] * powers[starts]
    if not is_same.any():
        return 0

    length = int(lengths[is_same].max())
    repeated = new[:length]
    # A run of equal rows may be one event, such as a stuck sensor, so it counts once.
    repeated = repeated[np.diff(repeated, prepend=np.nan) != 0]
    shares = _count_each(repeated, old) / len(old)
    is_at_end = length in len(old) - starts[is_same]
    n_places = 1 if is_at_end else len(old)
    return length if np.log(shares).sum() < np.log(_CHANCE / n_places) else 0


def _count_each(prints: NDArray, among: NDArray) -> NDArray:
    among = np.sort(among)
    return np.searchsorted(among, prints, "right") - np.searchsorted(among, prints)


def _share_with_copies(prints: NDArray) -> float:
    """Return the share of the rows that have a copy, raised by its sampling error."""
    n_with_copies = np.count_nonzero(_count_each(prints, prints) > 1)
    n_rarer = min(n_with_copies, len(prints) - n_with_copies)
    at_most = n_with_copies + 3 * np.sqrt(2 * n_rarer)
    return float(min(at_most / max(len(prints), 1), 1))


def _are_found_too_often(prints: NDArray, among: NDArray, share: float) -> bool:
    n_found = np.count_nonzero(np.isin(prints, among))
    return bool(bdtrc(n_found - 1, len(prints), share) < _CHANCE)


def _share_too_many(old: NDArray, new: NDArray, old_share: float) -> bool:
    """Test the values that occur just twice in all, whatever their source.

    If all rows come from one source, each of the two is an old one with a chance of
    `old_share`. Rows that were passed again make too many pairs of an old and a new.
    """
    in_old = _count_each(new, old)
    if not in_old.any():
        return False
    n_mixed = np.count_nonzero((in_old == 1) & (_count_each(new, new) == 1))
    counts = np.unique(np.concatenate([old, new]), return_counts=True)[1]
    n_pairs = np.count_nonzero(counts == 2)
    mixed_share = 2 * old_share * (1 - old_share)
    return bool(bdtrc(n_mixed - 1, n_pairs, mixed_share) < _CHANCE)
