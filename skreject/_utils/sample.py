"""Means and standard errors under weights and groups, and whether a gain is clear."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A mean gain or a standard error that is smaller than this is a rounding error.
_NEGLIGIBLE = 1e-12


class Sample(NamedTuple):
    """How much each of some rows counts, and which of them depend on each other."""

    weight: NDArray
    #: Each row's cluster, counted from 0.
    group: NDArray

    @classmethod
    def of(cls, weight: NDArray, group: NDArray | None) -> "Sample":
        """Without groups, each row is a group of its own."""
        return cls(weight, np.arange(len(weight)) if group is None else group)

    def take(self, rows: NDArray) -> "Sample":
        return Sample(self.weight[rows], self.group[rows])

    @property
    def n_groups(self) -> int:
        return len(np.unique(self.group))

    def mean(self, values: NDArray) -> float:
        return float(np.average(values, weights=self.weight))

    def standard_error(self, values: NDArray) -> float:
        """Return the cluster-robust standard error of the mean."""
        residuals = self.weight * (values - self.mean(values))
        by_group = np.bincount(self.group, residuals)
        return float(np.linalg.norm(by_group) / self.weight.sum())

    def design_effect(self, values: NDArray) -> float:
        """Return the factor by which the groups raise the variance of the mean."""
        if self.n_groups == len(values):
            return 1.0
        without_groups = Sample.of(self.weight, None).standard_error(values)
        return (
            max(self.standard_error(values) / max(without_groups, _NEGLIGIBLE), 1) ** 2
        )

    def independent_rows(self, values: NDArray) -> float:
        """Return how many plain rows would give the mean as exactly as these do."""
        error = self.standard_error(values)
        if error == 0:
            return self.n_groups
        variance = self.mean((values - self.mean(values)) ** 2)
        return min(round(variance / error**2, 6), len(values))

    def z_score(self, gain: NDArray, variance: NDArray | None = None) -> float:
        """Return the mean gain in standard errors.

        Where a few rows hold all the gain, their own spread is no guide. Then pass the
        `variance` that each row's gain would have if there were none on average.
        """
        if variance is None:
            error = self.standard_error(gain)
        else:
            of_sum = self.design_effect(gain) * (self.weight**2 @ variance)
            error = np.sqrt(of_sum) / self.weight.sum()
        return self.mean(gain) / max(error, _NEGLIGIBLE)

    def is_clear_gain(
        self,
        gain: NDArray,
        standard_errors: float = 1.0,
        variance: NDArray | None = None,
    ) -> bool:
        """Tell whether the mean gain is more than so many standard errors."""
        if self.n_groups < 2 or self.mean(gain) <= _NEGLIGIBLE:
            return False
        return self.z_score(gain, variance) > standard_errors
