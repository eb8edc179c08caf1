"""Sweeps over a working set of `_records`, compiled. `_ascent` explains them.

They are plain loops over scalars, because that compiles fastest. Each call is short,
so that Python soon sees a Ctrl-C. The letters are those of `_problem`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject.svm._jit import compiled
from skreject.svm._lanes import count_lanes, load, store
from skreject.svm._records import coef_of, pieces

_MODULUS, _MULTIPLIER = 2**31 - 1, 48271


@compiled()
def begin_sweep(pace: NDArray, rows: NDArray, order: NDArray) -> bool:
    """Tell whether a sweep is due. If so, move the mean's values on, and shuffle."""
    p = pace[0]
    if p.n_sweeps == 0:
        return False
    damping, draw = 3 / p.age, np.int64(p.draw)
    p.damping, p.kept, p.age = damping, p.kept * (1 - damping), p.age + p.ageing
    p.shift_h -= damping * (p.lead_h + p.share * p.shift_h)
    p.shift_g -= damping * (p.lead_g + p.share * p.shift_g)
    for i in range(len(rows)):
        r = rows[i]
        r.mean_h += damping * (r.h - r.mean_h)
        r.mean_g += damping * (r.g - r.mean_g)
        draw = draw * _MULTIPLIER % _MODULUS
        j = draw * (i + 1) >> 31
        order[i] = order[j]
        order[j] = i
    p.draw = draw
    return True


@compiled()
def end_sweep(pace: NDArray, rows: NDArray, moved: NDArray) -> None:
    """Enter what the steps changed, and measure these rows' misfit."""
    p, misfit = pace[0], 0.0
    damping, lead_h, lead_g = p.damping, p.lead_h, p.lead_g
    for i in range(len(rows)):
        r = rows[i]
        u, w = coef_of(p, r.y, r.a, r.b)
        lead_h += r.trend * (u - r.u)
        lead_g += r.trend * (w - r.w)
        r.u, r.w = u, w
        r.mean_u += damping * (u - r.mean_u)
        r.mean_w += damping * (w - r.mean_w)
        r.mean_h += moved[0, i]
        r.mean_g += moved[1, i]
        r.h += moved[0, i] / damping
        r.g += moved[1, i] / damping
        h, g = r.mean_h + r.trend * p.shift_h, r.mean_g + r.trend * p.shift_g
        pa, pb = pieces(p, r.y * h, g)
        misfit += r.s * max(pa, pb, 0.0) - r.a * pa - r.b * pb
    p.lead_h, p.lead_g = (1 - damping) * lead_h, (1 - damping) * lead_g
    p.misfit, p.n_sweeps = misfit, 0 if misfit < p.goal else p.n_sweeps - 1


@compiled(fastmath=False, no_cpython_wrapper=True, forceinline=True)
def step(p: Any, r: Any, k: float, dh: float, dg: float) -> tuple[float, float]:
    """Move a row to the best point of its triangle. Return the change of u and w.

    `k` is its kernel value with itself, and the sweep has so far moved its h and g by
    `dh` and `dg`. All changes are the mean's, so damped.
    """
    a, b, s = r.a, r.b, r.s
    h, g = r.mean_h + r.trend * p.shift_h + dh, r.mean_g + r.trend * p.shift_g + dg
    pa, pb = pieces(p, r.y * h, g)
    earned = a * pa + b * pb
    if earned >= 0 and earned >= s * pa and earned >= s * pb:
        return 0.0, 0.0
    # The dual's curvature in the row's pair.
    k = p.damping * (k - r.trend * r.trend)
    kh, kg = k * p.Ch, k * p.Cg
    qaa, qbb = kh * p.ah * p.ah + kg * p.ag * p.ag, kh * p.bh * p.bh + kg * p.bg * p.bg
    qab = kh * p.ah * p.bh + kg * p.ag * p.bg
    det = qaa * qbb - qab * qab
    new_a, new_b = a + (qbb * pa - qab * pb) / det, b + (qaa * pb - qab * pa) / det
    concave = qaa > 0 and det > 1e-12 * qaa * qbb
    if not (concave and new_a >= 0 and new_b >= 0 and new_a + new_b <= s):
        # The best point is on an edge that the summit lies beyond, if there is one.
        # An edge runs from (0, b0) along (ea, eb).
        edges = (
            (1.0, 0.0, 0.0, -new_b),
            (0.0, 1.0, 0.0, -new_a),
            (1.0, -1.0, s, new_a + new_b - s),
        )
        best, new_a, new_b = 0.0, a, b
        for ea, eb, b0, beyond in edges:
            if concave and beyond <= 0:
                continue
            qa, qb = qaa * ea + qab * eb, qab * ea + qbb * eb
            slope = pa * ea + pb * eb + qa * a - qb * (b0 - b)
            bend = qa * ea + qb * eb
            length = 0.0 if slope <= 0 else s if slope >= s * bend else slope / bend
            da, db = length * ea - a, b0 + length * eb - b
            gain = da * (pa - qaa * da / 2 - qab * db) + db * (pb - qbb * db / 2)
            if gain > best:
                best, new_a, new_b = gain, length * ea, b0 + length * eb
    r.a, r.b, r.moved = new_a, new_b, 1.0
    du, dw = coef_of(p, r.y, p.damping * (new_a - a), p.damping * (new_b - b))
    p.shift_h -= r.trend * du
    p.shift_g -= r.trend * dw
    return du, dw


@compiled()
def sweep_block(
    pace: NDArray,
    rows: NDArray,
    members: NDArray,
    order: NDArray,
    K: NDArray,
    moved: NDArray,
    change: NDArray,
) -> None:
    """Step once on each of the `members` of `rows`, whose kernel block is K.

    `moved` collects the change of h and g, and `change` that of u and w. Single
    precision is enough, since its error is relative to a change that tends to zero.

    Memory serves four rows of K at once faster than one by one. So up to three rows,
    p, q and r, wait with their changes until a fourth has moved.
    """
    p = q = r = n_waiting = np.intp(0)
    up = uq = ur = wp = wq = wr = zero = K.dtype.type(0)
    for i in order:
        kp, kq, kr = K[p, i], K[q, i], K[r, i]
        dh = np.float64(moved[0, i] + up * kp + uq * kq + ur * kr)
        dg = np.float64(moved[1, i] + wp * kp + wq * kq + wr * kr)
        du, dw = step(pace[0], rows[members[i]], np.float64(K[i, i]), dh, dg)
        u, w, moves = K.dtype.type(du), K.dtype.type(dw), du != 0 or dw != 0
        change[i, 0], change[i, 1] = u, w
        if (moves and n_waiting == 3) or i == order[-1]:
            for j in range(0, K.shape[1], count_lanes(K)):
                a, b, c, d = load(K, p, j), load(K, q, j), load(K, r, j), load(K, i, j)
                store(moved, 0, j, load(moved, 0, j) + a * up + b * uq + c * ur + d * u)
                store(moved, 1, j, load(moved, 1, j) + a * wp + b * wq + c * wr + d * w)
            up = uq = ur = wp = wq = wr = zero
            n_waiting = np.intp(0)
        elif moves:
            p, up, wp, q, uq, wq, r, ur, wr = q, uq, wq, r, ur, wr, i, u, w
            n_waiting += 1


@compiled()
def sweep_stored(
    pace: NDArray, rows: NDArray, K: NDArray, scratch: tuple[NDArray, ...], most: int
) -> None:
    """Do at `most` so many of the sweeps that are due, on rows whose block is K.

    Going back to Python after each would keep threads waiting for one another.
    """
    members, order, moved, change = scratch
    while most and begin_sweep(pace, rows, order):
        for j in range(moved.shape[1]):
            moved[0, j] = moved[1, j] = 0
        sweep_block(pace, rows, members, order, K, moved, change)
        end_sweep(pace, rows, moved)
        most -= 1


def sweep_with(
    sweep: Callable[[NDArray], NDArray], pace: NDArray, rows: NDArray
) -> None:
    """Do the sweeps that are due. ``sweep(order)`` does one, and returns `moved`."""
    order = np.zeros(len(rows), np.intp)
    while begin_sweep(pace, rows, order):
        end_sweep(pace, rows, sweep(order))
