"""The coins of a guarantee that splits ties. Stored models rely on the constants."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.decision import final_estimator
from skreject._base.gate import Rating
from skreject._base.parts import optional_columns
from skreject._utils.row_hash import Reading
from skreject.outputs.precomputed import PrecomputedClassifier, output_columns
from skreject.wrappers.coins import hash_coins
from skreject.wrappers.rater import Rater

# Neither follows the rows or `random_state`. So a plan, its model and any later model
# give a row the same coin, and a refit is no new try.
_SEED = 1
_READING = Reading(precision=7, keeps_ids=True)


def toss_coins(rater: Rater, X: Any, rating: Rating, rows: NDArray) -> NDArray:
    """Return the coins of these rows of X, which has only the columns of `fit`."""
    optional = optional_columns(rater.classifier, X)
    return hash_coins(X, rating, rows, optional, _SEED, _READING)


def with_coins(rater: Rater, X: Any, rating: Rating) -> Rating:
    """Return the rating of X with a coin for each row."""
    _refuse_bare_outputs(rater.classifier)
    rated = np.flatnonzero(rating.is_rated)
    coin = np.zeros(len(rating.code))
    coin[rated] = toss_coins(rater, rater.own_columns(X), rating, rated)
    return replace(rating, coin=coin)


def _refuse_bare_outputs(classifier: Any) -> None:
    final = final_estimator(classifier)
    if not isinstance(final, PrecomputedClassifier):
        return
    if len(output_columns(final)) == getattr(classifier, "n_features_in_", None):
        raise ValueError(
            "tie_break='hash' splits a tie by the values of each row, but X holds "
            "nothing but the outputs, so tied rows are identical. Give X a column of "
            "ids, also when you serve, and name the outputs, as in "
            f"PrecomputedClassifier({final.kind!r}, columns=...)."
        )
