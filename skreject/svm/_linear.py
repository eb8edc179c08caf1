"""The solver's loops over explicit features, compiled.

`pair` holds a weight vector for h and one for g, with each feature's two weights side
by side: a sparse row then costs one read from memory for each entry.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._compiled.jit import compiled
from skreject.svm._sweeps import step

#: Rows in CSR form, (data, columns, starts), and a last feature that is constant.
#: Dense rows have no `columns`.
Features = tuple[NDArray, NDArray, NDArray, np.float32]


@compiled(no_cpython_wrapper=True, forceinline=True)
def _project(features: Features, row: int, pair: NDArray) -> tuple[float, float]:
    data, columns, starts, offset = features
    x = data[starts[row] : starts[row + 1]]
    h = offset * pair[-2]
    g = offset * pair[-1]
    if len(columns):
        places = columns[starts[row] :]
        for j in range(len(x)):
            h += x[j] * pair[2 * np.intp(places[j])]
            g += x[j] * pair[2 * np.intp(places[j]) + 1]
    else:
        for j in range(len(x)):
            h += x[j] * pair[2 * j]
            g += x[j] * pair[2 * j + 1]
    return h, g


@compiled(no_cpython_wrapper=True, forceinline=True)
def _add_row(features: Features, row: int, u: Any, w: Any, pair: NDArray) -> None:
    data, columns, starts, offset = features
    x = data[starts[row] : starts[row + 1]]
    pair[-2] += u * offset
    pair[-1] += w * offset
    if len(columns):
        places = columns[starts[row] :]
        for j in range(len(x)):
            entry = x[j]
            place = 2 * np.intp(places[j])
            pair[place] += u * entry
            pair[place + 1] += w * entry
    else:
        for j in range(len(x)):
            entry = x[j]
            pair[2 * j] += u * entry
            pair[2 * j + 1] += w * entry


@compiled()
def project_rows(
    features: Features, rows: NDArray, pairs: NDArray, out: NDArray
) -> None:
    """Fill `out` with the rows' products with each pair of weight vectors."""
    for i in range(len(rows)):
        for k in range(len(pairs)):
            out[i, 2 * k], out[i, 2 * k + 1] = _project(features, rows[i], pairs[k])


@compiled()
def add_rows(features: Features, rows: NDArray, coef: NDArray, pairs: NDArray) -> None:
    """Add the rows, times their coef, to each pair of weight vectors."""
    for i in range(len(rows)):
        for k in range(len(pairs)):
            _add_row(features, rows[i], coef[i, 2 * k], coef[i, 2 * k + 1], pairs[k])


@compiled()
def sweep_features(
    pace: NDArray,
    rows: NDArray,
    members: NDArray,
    order: NDArray,
    features: Features,
    diagonal: NDArray,
    pair: NDArray,
) -> None:
    """Step once on `rows`, which are these `members` of the features.

    `pair` collects the change of both weight vectors.
    """
    for i in order:
        row = members[i]
        dh, dg = _project(features, row, pair)
        du, dw = step(pace[0], rows[i], diagonal[row], np.float64(dh), np.float64(dg))
        if du != 0 or dw != 0:
            _add_row(features, row, np.float32(du), np.float32(dw), pair)
