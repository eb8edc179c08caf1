"""The solver's inner loops. Importing this module imports numba.

They are plain loops over scalars, without even min and max, because that compiles
fastest. Each call is short, so that Python soon sees a Ctrl-C. Numba's cache follows
one file, so they all stay in this one. `table` is `Loss.table`, and the other letters
are those of `_problem`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload
from numpy.typing import NDArray

#: Rows in CSR form, (data, columns, starts), and a last feature that is constant.
#: Dense rows have no `columns`.
Features = tuple[NDArray, NDArray, NDArray, np.float32]

# Enough to vectorise, without assuming that NaN and infinity never occur.
_FAST = {"reassoc", "contract", "arcp", "nsz"}
_EXP2 = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))
_EXP2_SINGLE = tuple(np.float32(term) for term in _EXP2[:7])
_cached: list[Any] = []


def _compile(**extra: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    # Nothing here is passed as a C callback, and its wrapper takes time to compile.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options |= {"fastmath": _FAST} | extra

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            _cached.append(njit(cache=True, **options)(function))
        except RuntimeError:  # No folder is writable, so compile in each process.
            return njit(**options)(function)
        return _cached[-1]

    return decorate


def discard_cache() -> None:
    """Make numba forget the code that it has stored, and compile it again."""
    for function in _cached:
        function.recompile()


# NumPy's exp is 3 to 5 times slower on processors without AVX-512, and cannot be
# fused. These sum a series for the fraction of x, and add the whole part to the bits
# of the exponent. The floor keeps later products clear of the slow subnormal numbers.
def _exp2_single(x: Any) -> Any:
    c = _EXP2_SINGLE
    x = x if x > np.float32(-60) else np.float32(-60)
    whole = np.rint(x)
    r = x - whole
    series = c[0] + r * (
        c[1] + r * (c[2] + r * (c[3] + r * (c[4] + r * (c[5] + r * c[6]))))
    )
    return np.int32(np.float32(series).view(np.int32) + (np.int32(whole) << 23)).view(
        np.float32
    )


def _exp2_double(x: Any) -> Any:
    c = _EXP2
    x = x if x > -500.0 else -500.0
    whole = np.rint(x)
    r = x - whole
    r2 = r * r
    low = c[0] + r * c[1] + r2 * (c[2] + r * c[3])
    middle = c[4] + r * c[5] + r2 * (c[6] + r * c[7])
    high = c[8] + r * c[9] + r2 * (c[10] + r * c[11] + r2 * c[12])
    series = np.float64(low + r2 * r2 * (middle + r2 * r2 * high))
    return np.int64(series.view(np.int64) + (np.int64(np.int32(whole)) << 52)).view(
        np.float64
    )


def _exp2(x: Any) -> Any:
    """Return 2**x, for x of at most about 0, in the precision of x."""
    return np.exp2(x)


@overload(_exp2, jit_options={"fastmath": True, "error_model": "numpy"})
def _choose_exp2(x: Any) -> Any:
    return _exp2_single if x == types.float32 else _exp2_double


@_compile(fastmath=True)
def exp2_in_place(x: NDArray) -> None:
    """Replace exponents by their powers of two."""
    for i in range(len(x)):
        x[i] = _exp2(x[i])


@_compile(fastmath=True)
def rbf_product(
    left: NDArray, right: NDArray, coef: NDArray, scratch: NDArray, out: NDArray
) -> None:
    """Add ``exp2(left @ right[c]) @ coef[c].T`` to `out`, for each chunk c.

    Nothing leaves the first-level cache. `right` has a multiple of four rows, `coef`
    has four, and `left` and `out` have an even number: two share each load.
    """
    zero, width = scratch.dtype.type(0), right.shape[2]
    for c in range(len(right)):
        for t in range(0, len(left), 2):
            for i in range(width):
                scratch[0, i] = scratch[1, i] = zero
            for k in range(0, right.shape[1], 4):
                a0, a1, a2, a3 = (
                    left[t, k],
                    left[t, k + 1],
                    left[t, k + 2],
                    left[t, k + 3],
                )
                u = t + 1
                b0, b1, b2, b3 = (
                    left[u, k],
                    left[u, k + 1],
                    left[u, k + 2],
                    left[u, k + 3],
                )
                for i in range(width):
                    z0, z1 = right[c, k, i], right[c, k + 1, i]
                    z2, z3 = right[c, k + 2, i], right[c, k + 3, i]
                    scratch[0, i] += a0 * z0 + a1 * z1 + a2 * z2 + a3 * z3
                    scratch[1, i] += b0 * z0 + b1 * z1 + b2 * z2 + b3 * z3
            for r in range(2):
                s0 = s1 = s2 = s3 = zero
                for i in range(width):
                    value = _exp2(scratch[r, i])
                    s0 += value * coef[c, 0, i]
                    s1 += value * coef[c, 1, i]
                    s2 += value * coef[c, 2, i]
                    s3 += value * coef[c, 3, i]
                out[t + r, 0] += s0
                out[t + r, 1] += s1
                out[t + r, 2] += s2
                out[t + r, 3] += s3


@_compile(fastmath=False, no_cpython_wrapper=True)
def _step(
    table: NDArray,
    alpha: NDArray,
    i: int,
    y: float,
    s: float,
    k: float,
    h: float,
    g: float,
) -> tuple[float, float]:
    """Move row i to the best point of its triangle. Return the change of u and w."""
    a, b = alpha[i, 0], alpha[i, 1]
    pa = table[0, 0] - table[1, 0] * y * h - table[1, 1] * g
    pb = table[0, 1] - table[2, 0] * y * h - table[2, 1] * g
    earned = a * pa + b * pb
    if earned >= 0 and earned >= s * pa and earned >= s * pb:
        return 0.0, 0.0
    qaa, qab, qbb = k * table[4, 0], k * table[4, 1], k * table[5, 1]
    det = qaa * qbb - qab * qab
    new_a, new_b = a + (qbb * pa - qab * pb) / det, b + (qaa * pb - qab * pa) / det
    concave = qaa > 0 and det > 1e-12 * qaa * qbb
    if not (concave and new_a >= 0 and new_b >= 0 and new_a + new_b <= s):
        # The best point is on an edge, which runs from (0, b0) along (ea, eb).
        best, new_a, new_b = 0.0, a, b
        for ea, eb, b0 in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (1.0, -1.0, s)):
            qa, qb = qaa * ea + qab * eb, qab * ea + qbb * eb
            slope = pa * ea + pb * eb + qa * a - qb * (b0 - b)
            bend = qa * ea + qb * eb
            length = 0.0 if slope <= 0 else s if slope >= s * bend else slope / bend
            da, db = length * ea - a, b0 + length * eb - b
            gain = da * (pa - qaa * da / 2 - qab * db) + db * (pb - qbb * db / 2)
            if gain > best:
                best, new_a, new_b = gain, length * ea, b0 + length * eb
    alpha[i, 0], alpha[i, 1] = new_a, new_b
    da, db = new_a - a, new_b - b
    return (
        table[3, 0] * (table[1, 0] * da + table[2, 0] * db) * y,
        table[3, 1] * (table[1, 1] * da + table[2, 1] * db),
    )


@_compile()
def sweep_block(
    table: NDArray,
    signs: NDArray,
    weights: NDArray,
    alpha: NDArray,
    values: NDArray,
    order: NDArray,
    K: NDArray,
    moved: NDArray,
    change: NDArray,
) -> None:
    """Step once on each row of a kernel block K.

    `moved` collects the change of h and g, and `change` that of u and w. Single
    precision is enough, since its error is relative to a change that tends to zero.

    Memory serves four rows of K at once faster than one by one. So up to three rows,
    p, q and r, wait with their changes until a fourth has moved.
    """
    dh, dg = moved[0], moved[1]
    p = q = r = n_waiting = np.intp(0)
    up = uq = ur = wp = wq = wr = zero = np.float32(0)
    for i in order:
        a, b, c = K[p, i], K[q, i], K[r, i]
        h = values[i, 0] + (dh[i] + up * a + uq * b + ur * c)
        g = values[i, 1] + (dg[i] + wp * a + wq * b + wr * c)
        du, dw = _step(table, alpha, i, signs[i], weights[i], np.float64(K[i, i]), h, g)
        u, w, moves = np.float32(du), np.float32(dw), du != 0 or dw != 0
        change[i, 0], change[i, 1] = u, w
        if (moves and n_waiting == 3) or i == order[-1]:
            for j in range(len(dh)):
                a, b, c, d = K[p, j], K[q, j], K[r, j], K[i, j]
                dh[j] += up * a + uq * b + ur * c + u * d
                dg[j] += wp * a + wq * b + wr * c + w * d
            up = uq = ur = wp = wq = wr = zero
            n_waiting = np.intp(0)
        elif moves:
            p, up, wp, q, uq, wq, r, ur, wr = q, uq, wq, r, ur, wr, i, u, w
            n_waiting += 1


@_compile(no_cpython_wrapper=True)
def _project(features: Features, row: int, moved: NDArray) -> tuple[float, float]:
    data, columns, starts, offset = features
    x, vh, vg = data[starts[row] : starts[row + 1]], moved[0], moved[1]
    h, g = offset * vh[-1], offset * vg[-1]
    if len(columns):
        for j in range(len(x)):
            column = columns[starts[row] + j]
            h += x[j] * vh[column]
            g += x[j] * vg[column]
    else:
        for j in range(len(x)):
            h += x[j] * vh[j]
            g += x[j] * vg[j]
    return h, g


@_compile()
def project_rows(
    features: Features, rows: NDArray, moved: NDArray, out: NDArray
) -> None:
    """Fill `out` with the rows' products with both weight vectors."""
    for i in range(len(rows)):
        out[i, 0], out[i, 1] = _project(features, rows[i], moved)


@_compile()
def sweep_features(
    table: NDArray,
    signs: NDArray,
    weights: NDArray,
    alpha: NDArray,
    values: NDArray,
    order: NDArray,
    features: Features,
    rows: NDArray,
    diagonal: NDArray,
    moved: NDArray,
) -> None:
    """Step once on each row. `moved` collects the change of both weight vectors."""
    data, columns, starts, offset = features
    vh, vg = moved[0], moved[1]
    for i in order:
        row = rows[i]
        dh, dg = _project(features, row, moved)
        h, g = values[i, 0] + dh, values[i, 1] + dg
        du, dw = _step(table, alpha, i, signs[i], weights[i], diagonal[row], h, g)
        if du == 0 and dw == 0:
            continue
        du32, dw32 = np.float32(du), np.float32(dw)
        x = data[starts[row] : starts[row + 1]]
        vh[-1] += du32 * offset
        vg[-1] += dw32 * offset
        if len(columns):
            for j in range(len(x)):
                column = columns[starts[row] + j]
                vh[column] += du32 * x[j]
                vg[column] += dw32 * x[j]
        else:
            for j in range(len(x)):
                entry = x[j]
                vh[j] += du32 * entry
                vg[j] += dw32 * entry
