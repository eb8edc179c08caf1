"""The dual as a plain quadratic programme, solved by cvxopt."""

import numpy as np

from skreject.svm._problem import Problem, Solution, Space, relative_gap

# Its time grows with the cube of the rows, and its memory with the square: at this
# size, several minutes and about 3 GB.
MAX_ROWS = 4000


def check_usable(n_rows: int) -> None:
    """Refuse if cvxopt is missing, or would not finish in reasonable time."""
    try:
        import cvxopt  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "solver='cvxopt' needs the package cvxopt, which is left out on platforms "
            "that it has no wheel for: Python 3.15, macOS before 15, and Windows on "
            "Arm. Use solver='cd', which solves the same problem, or install cvxopt "
            "yourself."
        ) from error
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"solver='cvxopt' takes at most {MAX_ROWS} rows, got {n_rows}: its time "
            "grows with their cube. solver='cd' solves the same problem at any size."
        )


def solve(problem: Problem, space: Space, *, tol: float, max_iter: int) -> Solution:
    """Solve to a relative gap of `tol`. The gap returned is ours, not cvxopt's."""
    # Imported here because it is GPL, and nothing else needs it.
    import cvxopt

    if not space.definite:
        raise ValueError(
            "The kernel is indefinite, so the problem is not convex and cvxopt cannot "
            "solve it. Use another kernel, or solver='cd' for a local solution."
        )
    loss = problem.loss
    K = space.matrix()
    n_rows = len(problem.signs)
    # The variables are all rows' first alpha, then all rows' second.
    signed = K * np.outer(problem.signs, problem.signs)
    of_h, of_g = loss.slopes.T
    P = np.kron(loss.C[0] * np.outer(of_h, of_h), signed)
    P += np.kron(loss.C[1] * np.outer(of_g, of_g), K)
    variables = np.arange(2 * n_rows)
    G = cvxopt.spmatrix(
        [-1.0] * (2 * n_rows) + [1.0] * (2 * n_rows),
        np.concatenate([variables, 2 * n_rows + variables % n_rows]).tolist(),
        np.tile(variables, 2).tolist(),
    )
    q = -np.repeat(loss.offsets, n_rows)
    h = np.concatenate([np.zeros(2 * n_rows), problem.weights])
    # Its gap is over the dual objective, a little below ours, so `tol` is enough.
    options = {
        "show_progress": False,
        "maxiters": min(max_iter, 200),
        "abstol": 0.0,
        "reltol": tol,
    }
    try:
        result = cvxopt.solvers.qp(
            cvxopt.matrix(P), cvxopt.matrix(q), G, cvxopt.matrix(h), options=options
        )
    except (ValueError, ArithmeticError) as error:
        raise ValueError(
            f"cvxopt failed ({error}): the kernel is badly scaled or indefinite. Scale "
            "X, for example with StandardScaler, or lower C."
        ) from error
    alpha = np.array(result["x"]).reshape(2, n_rows).T.clip(min=0)
    alpha /= np.maximum(alpha.sum(axis=1) / problem.weights, 1)[:, None]
    # An interior point has no exact zeros. Drop the near ones if the gap allows it,
    # and judge by that gap: the status "unknown" is reported for good points too.
    for floor in (1e-4, 1e-6, 1e-8, 0.0):
        trimmed = np.where(alpha > floor * problem.weights[:, None], alpha, 0.0)
        coef = problem.coef(trimmed)
        values = K @ coef
        primal, dual = problem.objectives(trimmed, values)
        if (gap := relative_gap(primal, dual)) <= tol:
            break
    return Solution(trimmed, coef, values, primal, gap, int(result["iterations"]))
