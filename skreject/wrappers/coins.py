"""The coins that split a tie at a threshold, which a row takes from its own values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._utils.row_hash import Reading, coins_without
from skreject._utils.tables import take_rows


def hash_coins(
    X: Any,
    rating: Rating,
    rows: NDArray,
    optional: dict[int, float],
    seed: int,
    reading: Reading,
) -> NDArray:
    """Return a number in [0, 1) for each of these rows of X.

    An output or a result that a row does not need has no say in its coin. `optional`
    gives the stage of a cascade that first reads each such column.
    """
    depths = np.zeros_like(rows) if rating.depth is None else rating.depth[rows]
    coins = np.empty(len(rows))
    for depth in np.unique(depths):
        unread = [column for column, stage in optional.items() if stage > depth]
        alike = take_rows(X, rows[depths == depth])
        coins[depths == depth] = coins_without(alike, unread, seed, reading)
    return coins
