"""The coins of a guarantee that splits ties. Stored models rely on the constants."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._base.parts import optional_columns
from skreject._utils.row_hash import Reading
from skreject.wrappers.coins import hash_coins
from skreject.wrappers.rater import Rater

# Neither follows the rows or `random_state`. So a plan, its model and any later model
# give a row the same coin, and a refit is no new try.
_SEED = 1
_READING = Reading(precision=7, keeps_ids=True)
# So many rows of one confidence are a level, and no chance repeat.
_LARGE_TIE = 10


def toss_coins(rater: Rater, X: Any, rating: Rating, rows: NDArray) -> NDArray:
    """Return the coins of these rows of X, which has only the columns of `fit`."""
    optional = optional_columns(rater.classifier, X)
    return hash_coins(X, rating, rows, optional, _SEED, _READING)


def with_coins(rater: Rater, X: Any, rating: Rating) -> Rating:
    """Return the rating of X with a coin for each row."""
    rated = np.flatnonzero(rating.is_rated)
    coin = np.zeros(len(rating.code))
    coin[rated] = toss_coins(rater, rater.own_columns(X), rating, rated)
    return replace(rating, coin=coin)


def refuse_identical_ties(rating: Rating) -> None:
    """Refuse rows among which the hash splits no tie.

    If their ids are placeholders, real ones would open a part of an untested level.
    """
    confidence = rating.confidence[rating.is_rated]
    coin = rating.coin[rating.is_rated]
    _, first, level, sizes = np.unique(
        confidence, return_index=True, return_inverse=True, return_counts=True
    )
    if sizes.max(initial=0) >= _LARGE_TIE and (coin == coin[first][level]).all():
        raise ValueError(
            "tie_break='hash' splits a tie by the values of each row, but the tied "
            "rows of X are identical. Give X a column of ids that differ from row to "
            "row, also when you serve. Beside stored outputs, name those, as in "
            "PrecomputedClassifier(..., columns='confidence')."
        )
