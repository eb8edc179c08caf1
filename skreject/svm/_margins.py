"""The class margin as a confidence."""

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Rating


def class_scores(h: NDArray) -> NDArray:
    """Return a score for each class, from a column of h for each problem."""
    return np.hstack([np.zeros_like(h), h]) if h.shape[1] == 1 else h


def rate_by_margin(h: NDArray) -> Rating:
    """Label by the largest h, and rate by half its lead. A single h leads -h."""
    if h.shape[1] == 1:
        code = (h[:, 0] > 0).astype(np.intp)
        margin = np.abs(h[:, 0])
    else:
        second, first = np.partition(h, -2, axis=1)[:, -2:].T
        code = h.argmax(axis=1)
        margin = (first - second) / 2
    return Rating(code, margin, scores=class_scores(h))
