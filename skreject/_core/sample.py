"""Means and their standard errors, over rows with weights and groups."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._core.training import TrainingSet


class Sample(NamedTuple):
    """How much each of some rows counts, and which of them depend on each other."""

    weight: NDArray
    group: NDArray

    @classmethod
    def of(cls, data: TrainingSet) -> "Sample":
        alone = np.arange(len(data.y))
        return cls(data.row_weights, alone if data.groups is None else data.groups)

    def take(self, rows: NDArray) -> "Sample":
        return Sample(self.weight[rows], self.group[rows])

    def mean(self, values: NDArray) -> float:
        return float(np.average(values, weights=self.weight))

    def standard_error(self, values: NDArray) -> float:
        """Return that of the mean. A group's rows may all err the same way."""
        misses = np.bincount(self.group, self.weight * (values - self.mean(values)))
        return float(np.linalg.norm(misses) / self.weight.sum())

    def independent_rows(self, values: NDArray) -> float:
        """Return how many plain rows would give the mean as exactly as these do."""
        spread = self.mean((values - self.mean(values)) ** 2)
        if not (error := self.standard_error(values)):
            return len(np.unique(self.group))
        return min(round(spread / error**2, 6), len(values))

    def is_clear_gain(self, gain: NDArray, standard_errors: float = 1.0) -> bool:
        """Tell whether the mean gain is more than so many standard errors."""
        if len(np.unique(self.group)) < 2:
            return False
        return self.mean(gain) > standard_errors * self.standard_error(gain) + 1e-12
