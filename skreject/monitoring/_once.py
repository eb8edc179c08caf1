"""Counting each audited case once, however often it is sent."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from skreject._utils import tables
from skreject._utils.inputs import listing
from skreject._utils.labels import as_labels
from skreject._utils.prints import hash_words
from skreject._utils.repeats import count_resent, find_copies

#: So many audits are remembered. By id that takes 1.2 MB, and by their rows 0.8 MB.
MOST_REMEMBERED = 100_000
# If more than this share of the repeated ids, and more than two, have another label or
# answer, that is no correction.
_MOST_CORRECTED = 0.05
# Natural copies often come in clusters. Rows out of order must be this share of a batch
# before they are taken for repeats.
_LEAST_REPEATED = 0.25


class Counted(TypedDict):
    """The audits with ids that were counted last, from the oldest to the newest."""

    #: A hash of each id.
    keys: NDArray
    #: Two short hashes of what came with it, the answer or the row, and the true label.
    facts: NDArray


NONE_COUNTED = Counted(keys=np.zeros(0, np.uint64), facts=np.zeros((0, 2), np.uint16))


def read_ids(ids: Any, n_rows: int, *arguments: Any) -> NDArray | None:
    """Return the given ids, or else the first named index among the other arguments."""
    if ids is None:
        indexes = (tables.named_index(argument) for argument in arguments)
        ids = next((index for index in indexes if index is not None), None)
    if isinstance(ids, list) and ids and isinstance(ids[0], tuple):
        ids = np.fromiter(ids, dtype=object)
    return None if ids is None else as_labels(ids, "ids", n_rows)


def find_new_ids(
    counted: Counted, ids: NDArray, facts: tuple[NDArray, NDArray]
) -> tuple[NDArray, Counted]:
    """Mark the first row of each id that is new. Also return what is counted then.

    One fact of an id may be corrected later. If both differ, or one does in many
    ids, those are other cases, which must not be lost silently.
    """
    keys = _hash_ids(ids)
    short = np.column_stack([_hash_labels(fact) for fact in facts])
    values, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    is_at_odds = (short != short[first[kind]]).any(axis=1)
    if is_at_odds.any():
        raise _not_one_case(ids[is_at_odds])

    places = np.searchsorted(values, counted["keys"])
    is_here = np.append(values, np.uint64(0))[places] == counted["keys"]
    known = first[places[is_here]]
    differs = short[known] != counted["facts"][is_here]
    if differs.all(axis=1).any():
        raise _not_one_case(ids[known[differs.all(axis=1)]])
    is_changed = differs.any(axis=1)
    if is_changed.sum() > max(_MOST_CORRECTED * len(known), 2):
        raise _not_one_case(ids[known[is_changed]])
    _require_memory(len(counted["keys"]), len(values), len(known))

    is_new = np.zeros(len(keys), dtype=bool)
    is_new[first] = True
    is_new[known] = False
    return is_new, Counted(
        keys=_remember(counted["keys"], keys[is_new]),
        facts=_remember(counted["facts"], short[is_new]),
    )


def find_new_rows(had: NDArray, prints: NDArray) -> tuple[NDArray, NDArray]:
    """The same for audits without ids, which are known by the prints of their rows."""
    is_new = np.arange(len(prints)) >= count_resent(had, prints)
    is_copy = find_copies(had, prints[is_new])
    if is_copy.sum() >= _LEAST_REPEATED * len(is_copy):
        is_new[is_new] = ~is_copy
    _require_memory(len(had), len(prints), int((~is_new).sum()))
    return is_new, _remember(had, prints[is_new])


def _remember(old: NDArray, new: NDArray) -> NDArray:
    # The copy lets go of the rows that are cut off.
    return np.concatenate([old, new])[-MOST_REMEMBERED:].copy()


def _require_memory(n_remembered: int, n_sent: int, n_known: int) -> None:
    if n_known and n_remembered == MOST_REMEMBERED < n_sent:
        raise ValueError(
            f"Some of these {n_sent:,} audits were counted before, and only the last "
            f"{MOST_REMEMBERED:,} are remembered, so older ones would count twice. "
            "Pass only the recent part of the log."
        )


def _not_one_case(ids: NDArray) -> ValueError:
    return ValueError(
        f"The ids {listing(tables.distinct(ids)[0], 3)} come with more than one row or "
        "label, so they do not name one case each. An id is counted once, and a pandas "
        "index that has a name serves as the ids. Pass one row for each case, under an "
        "id of its own, or drop that index with reset_index(drop=True)."
    )


def _hash_ids(ids: NDArray) -> NDArray:
    values, codes = tables.distinct(ids)
    if None in values or "" in values:
        raise ValueError(
            "Some audits have no id, so a repeat of them could not be recognised. Give "
            "each an id, in ids or in the pandas index that has a name."
        )
    return hash_words(map(_spell, values))[codes]


def _hash_labels(labels: NDArray) -> NDArray:
    values, codes = tables.distinct(labels)
    return hash_words(map(_spell, values)).astype(np.uint16)[codes]


def _spell(value: Any) -> str:
    """Spell 7, 7.0 and "7" alike, since a file or a database turns one into another."""
    if type(value) in (int, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, tuple):
        return str([_spell(tables.plain(part)) for part in value])
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return str(tables.one_spelling(value))
