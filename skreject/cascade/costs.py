"""What every cascade is told of money, and of what its errors cost."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._base.costs import check_cost_matrix
from skreject._base.unwrapping import final_estimator
from skreject._utils.params import check_real


def check_error_cost(name: str, value: Any) -> float:
    """Return the money that one error costs."""
    hint = "It is the money that one error costs, in the units of prices."
    return check_real(name, value, 0, ends="()", hint=hint)


def own_cost_matrix(estimator: Any) -> Any:
    """Return the cost matrix of the rejector at the end of a stage, if it has one."""
    return getattr(final_estimator(estimator), "cost_matrix", None)


def agreed_cost_matrix(
    given: Any, stages: Iterable[Any], classes: NDArray
) -> NDArray | None:
    """Return the one cost matrix that a cascade and its stages have, if any has one."""
    found = [given, *map(own_cost_matrix, stages)]
    matrices = [check_cost_matrix(m, classes) for m in found if m is not None]
    for other in matrices[1:]:
        if not np.allclose(other, matrices[0], rtol=1e-9, atol=0):
            raise ValueError(
                f"One cascade minimises one total, but it has the cost_matrix "
                f"{matrices[0].tolist()} and, in one of its models, {other.tolist()}. "
                "Set cost_matrix on the outer estimator only."
            )
    return matrices[0] if matrices else None
