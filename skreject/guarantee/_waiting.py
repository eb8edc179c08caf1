"""Rows that wait for a stored output or a test, in a model that would go on without.

Such a row is rated otherwise once the output has been fetched. So it can neither
certify a guarantee, nor be answered under one.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating
from skreject._base.marker import FAILED
from skreject._base.parts import cascades_that_pass_over
from skreject._base.unwrapping import transform
from skreject._utils import tables
from skreject._utils.labels import find_missing
from skreject._utils.rows import about_rows, on_rows


def find_waiting(classifier: Any, X: Any, rating: Rating) -> NDArray:
    """Mark the rows that `required_stage` would name a stage for."""
    if rating.waiting is not None:
        return rating.waiting
    is_waiting = np.zeros(len(rating.code), dtype=bool)
    # Calibration or an ensemble in between hides a cascade's own account.
    is_rated = rating.is_rated
    for transformers, cascade in cascades_that_pass_over(classifier):
        if is_rated.any():
            inputs = on_rows(partial(transform, transformers), X, is_rated)
            is_waiting[is_rated] |= ~find_missing(cascade.required_stage(inputs))
    return is_waiting


def refuse_waiting(is_waiting: NDArray) -> None:
    """Refuse to certify on rows of which some are waiting."""
    if is_waiting.any():
        raise about_rows(
            ValueError,
            "The rows ",
            np.flatnonzero(is_waiting),
            " lack a stored output or a test's result that the model needs. It would "
            "be tested without what it gets in service, so the certificate could be "
            "false. Fill in what required_stage(X) or required_features(X) names, also "
            f'in a plan\'s rows. Write "{FAILED}" for a call or a test that failed.',
        )


def columns_to_fill(X: Any, is_waiting: NDArray) -> list[int]:
    """Return the positions of the columns in which any waiting row has a gap."""
    if not is_waiting.any():
        return []
    columns = enumerate(tables.list_columns(X))
    return [k for k, column in columns if find_missing(column[is_waiting]).any()]
