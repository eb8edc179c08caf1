"""Choosing the scale of the columns on which held-out labels are likeliest.

There are up to three. The first standardises. The second takes the normal scores of
each column's ranks, drops the columns that cannot be linked to the labels, and weighs
the rest by their link. The third also keeps those that say where the labels are hard to
foretell. Ranks must win by two standard errors. The columns are chosen with all labels
in view, so the rivals get the chosen scale too, or another that clearly suits them
better.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skreject._utils.training import TrainingSet
from skreject.hidden._columns import Ranked, Ranks, Standard
from skreject.hidden._study import Study

# Ranks are dense. Of a larger sparse X, only the plain scale is tried.
_MOST_SPARSE_CELLS = 10_000_000
# The ranks were weighed with all labels in view, which flatters them. So they must win
# by so many standard errors.
_CLEAR_GAIN = 2

#: None leaves X as it is.
Scale = Standard | Ranked | None


class View(NamedTuple):
    """A scale, and the fits on it."""

    scale: Scale
    study: Study

    @classmethod
    def of(cls, scale: Scale, data: TrainingSet, seed: int) -> "View":
        return cls(scale, Study(replace(data, X=rescaled(scale, data.X)), seed))

    def fits(self) -> NDArray:
        """Return the log-likelihood of each held-out label, before any tuning."""
        return self.study.glance().log_likelihood

    def rivals_fits(self) -> NDArray:
        """The same, for the better model without a hidden class."""
        return self.study.glance_at_rivals()


def rescaled(scale: Scale, X: Any) -> Any:
    return X if scale is None else scale(X)


def try_scales(plain: Scale, data: TrainingSet, seed: int) -> list[View]:
    """Return a view for the plain scale, and then for up to two on ranks."""
    views = [View.of(plain, data, seed)]
    if sparse.issparse(data.X) and np.prod(data.X.shape) > _MOST_SPARSE_CELLS:
        return views
    ranks = Ranks(data.X, data.row_weights)
    with_labels = ranks.links((data.y[:, None] == np.unique(data.y)).astype(float))
    if with_labels.any():
        views.append(View.of(ranks.scale(with_labels), data, seed))

    # A column that shows only the hidden class may say nothing about the label. But it
    # does say where the label is hard to foretell.
    surprise = -np.expm1(choose(views).fits())
    with_surprise = ranks.links(surprise[:, None])
    if with_surprise.any():
        views.append(View.of(ranks.scale(with_labels + with_surprise), data, seed))
    return views


def choose(views: list[View], fits: Callable[[View], NDArray] = View.fits) -> View:
    """Return the likeliest view if it clearly beats the plain one, which is first."""
    plain, *others = views
    if not others:
        return plain
    sample = plain.study.sample
    best = max(others, key=lambda view: sample.mean(fits(view)))
    return (
        best if sample.is_clear_gain(fits(best) - fits(plain), _CLEAR_GAIN) else plain
    )
