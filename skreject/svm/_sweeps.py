"""Sweeps over a working set of `_records`, compiled. `_ascent` explains them.

They are plain loops over scalars, because that compiles fastest. Each call is short,
so that Python soon sees a Ctrl-C. The letters are those of `_problem`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._compiled.jit import compiled
from skreject._compiled.lanes import count_lanes, load, prefetch, read, store
from skreject.svm._records import coef_of, pieces

# The Lehmer generator that C++ calls minstd_rand.
_MODULUS = 2**31 - 1
_MULTIPLIER = 48271


@compiled()
def begin_sweep(pace: NDArray, rows: NDArray, order: NDArray) -> bool:
    """Tell whether a sweep is due. If so, move the mean's values on, and shuffle."""
    p = pace[0]
    if p.n_sweeps == 0:
        return False
    rate = 3 / p.age
    draw = np.int64(p.draw)
    p.rate = rate
    p.kept = p.kept * (1 - rate)
    p.age = p.age + p.ageing
    # Below, every value closes on alpha's at the same rate. The shift takes that back
    # for the hidden part of the trend, along which alpha is ahead by `lead`.
    p.shift_h -= rate * (p.lead_h + p.share * p.shift_h)
    p.shift_g -= rate * (p.lead_g + p.share * p.shift_g)
    for i in range(len(rows)):
        r = rows[i]
        r.mean_h += rate * (r.h - r.mean_h)
        r.mean_g += rate * (r.g - r.mean_g)
        draw = draw * _MULTIPLIER % _MODULUS
        j = draw * (i + 1) >> 31
        order[i] = order[j]
        order[j] = i
    p.draw = draw
    return True


@compiled()
def end_sweep(pace: NDArray, rows: NDArray, moved: NDArray) -> None:
    """Enter what the steps changed, and measure these rows' misfit."""
    p = pace[0]
    misfit = 0.0
    rate = p.rate
    lead_h = p.lead_h
    lead_g = p.lead_g
    for i in range(len(rows)):
        r = rows[i]
        u, w = coef_of(p, r.y, r.a, r.b)
        lead_h += r.trend * (u - r.u)
        lead_g += r.trend * (w - r.w)
        r.u = u
        r.w = w
        r.mean_u += rate * (u - r.mean_u)
        r.mean_w += rate * (w - r.mean_w)
        r.mean_h += moved[0, i]
        r.mean_g += moved[1, i]
        r.h += moved[0, i] / rate
        r.g += moved[1, i] / rate
        h = r.mean_h + r.trend * p.shift_h
        g = r.mean_g + r.trend * p.shift_g
        pa, pb = pieces(p, r.y * h, g)
        misfit += r.s * max(pa, pb, 0.0) - r.a * pa - r.b * pb
    p.lead_h = (1 - rate) * lead_h
    p.lead_g = (1 - rate) * lead_g
    p.misfit = misfit
    p.n_sweeps = 0 if misfit < p.goal else p.n_sweeps - 1


@compiled(fastmath=False, no_cpython_wrapper=True, forceinline=True)
def step(p: Any, r: Any, k: float, dh: float, dg: float) -> tuple[float, float]:
    """Move a row to the best point of its triangle. Return the change of u and w.

    `p` is a `PACE` record and `r` a `ROW`, whose alpha is (a, b) and whose weight is s.
    `k` is its kernel value with itself, and the sweep has so far moved its h and g by
    `dh` and `dg`. Alpha takes the whole step. But those two, and the changes that are
    returned, are the mean's, which moves by only `rate` times as much.
    """
    a = r.a
    b = r.b
    s = r.s

    # The dual's gradient in (a, b) is the two pieces of the loss, read at the mean.
    h = r.mean_h + r.trend * p.shift_h + dh
    g = r.mean_g + r.trend * p.shift_g + dg
    pa, pb = pieces(p, r.y * h, g)

    # The point is the best if no corner, (0, 0), (s, 0) or (0, s), lies uphill of it.
    height = a * pa + b * pb
    if height >= 0 and height >= s * pa and height >= s * pb:
        return 0.0, 0.0

    # The dual's curvature in the row's pair is the matrix [[qaa, qab], [qab, qbb]].
    k = p.rate * (k - r.trend * r.trend)
    kh = k * p.Ch
    kg = k * p.Cg
    qaa = kh * p.ah * p.ah + kg * p.ag * p.ag
    qbb = kh * p.bh * p.bh + kg * p.bg * p.bg
    qab = kh * p.ah * p.bh + kg * p.ag * p.bg

    # One Newton step reaches the summit of that quadratic, if it has one. If not, as
    # for the double hinge, the division gives infinity or NaN, which is not used.
    det = qaa * qbb - qab * qab
    new_a = a + (qbb * pa - qab * pb) / det
    new_b = b + (qaa * pb - qab * pa) / det
    concave = qaa > 0 and det > 1e-12 * qaa * qbb

    if not (concave and new_a >= 0 and new_b >= 0 and new_a + new_b <= s):
        # The best point is then on an edge that the summit lies beyond, or on any edge
        # if there is no summit. An edge runs from (0, start) along (ea, eb), for a
        # length of s. The last entry says how far the summit is beyond it.
        edges = (
            (1.0, 0.0, 0.0, -new_b),
            (0.0, 1.0, 0.0, -new_a),
            (1.0, -1.0, s, new_a + new_b - s),
        )
        best_gain = 0.0
        new_a = a
        new_b = b
        for ea, eb, start, beyond in edges:
            if concave and beyond <= 0:
                continue
            # Along the edge the dual is a parabola, with this slope at its start.
            qa = qaa * ea + qab * eb
            qb = qab * ea + qbb * eb
            slope = pa * ea + pb * eb + qa * a - qb * (start - b)
            bend = qa * ea + qb * eb
            if slope <= 0:
                length = 0.0
            elif slope >= s * bend:
                length = s
            else:
                length = slope / bend
            da = length * ea - a
            db = start + length * eb - b
            gain = da * (pa - qaa * da / 2 - qab * db) + db * (pb - qbb * db / 2)
            if gain > best_gain:
                best_gain = gain
                new_a = length * ea
                new_b = start + length * eb

    r.a = new_a
    r.b = new_b
    r.moved = 1.0
    du, dw = coef_of(p, r.y, p.rate * (new_a - a), p.rate * (new_b - b))
    # The part of the change that lies along the hidden trend does not reach the mean.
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
    p, q and r, wait with their changes until a fourth has moved. Coarse rows are too
    short to keep memory busy, so the next four are asked for meanwhile.
    """
    p = q = r = n_waiting = np.intp(0)
    up = uq = ur = wp = wq = wr = zero = moved.dtype.type(0)
    last = len(order) - 1
    for turn, i in enumerate(order):
        kp = read(K[p, i])
        kq = read(K[q, i])
        kr = read(K[r, i])
        dh = np.float64(moved[0, i] + up * kp + uq * kq + ur * kr)
        dg = np.float64(moved[1, i] + wp * kp + wq * kq + wr * kr)
        du, dw = step(pace[0], rows[members[i]], np.float64(read(K[i, i])), dh, dg)
        u = moved.dtype.type(du)
        w = moved.dtype.type(dw)
        moves = du != 0 or dw != 0
        change[i, 0] = u
        change[i, 1] = w
        if (moves and n_waiting == 3) or turn == last:
            for j in range(0, moved.shape[1], count_lanes(K)):
                if K.itemsize < moved.itemsize:
                    for ahead in range(1, 5):
                        prefetch(K, order[min(turn + ahead, last)], j)
                a = load(K, p, j)
                b = load(K, q, j)
                c = load(K, r, j)
                d = load(K, i, j)
                store(moved, 0, j, load(moved, 0, j) + a * up + b * uq + c * ur + d * u)
                store(moved, 1, j, load(moved, 1, j) + a * wp + b * wq + c * wr + d * w)
            up = uq = ur = wp = wq = wr = zero
            n_waiting = np.intp(0)
        elif moves:
            p = q
            up = uq
            wp = wq
            q = r
            uq = ur
            wq = wr
            r = i
            ur = u
            wr = w
            n_waiting += 1


@compiled()
def sweep_stored(
    pace: NDArray, rows: NDArray, K: NDArray, scratch: tuple[NDArray, ...], most: int
) -> None:
    """Do at `most` so many of the sweeps that are due, on rows with `places` in K.

    Going back to Python after each would keep threads waiting for one another.
    """
    places, members, order, visits, moved, by_row, change = scratch
    while most and begin_sweep(pace, rows, order):
        for j in range(moved.shape[1]):
            moved[0, j] = moved[1, j] = 0
        for i in range(len(rows)):
            visits[i] = places[order[i]]
        sweep_block(pace, rows, members, visits, K, moved, change)
        for i in range(len(rows)):
            by_row[0, i] = moved[0, places[i]]
            by_row[1, i] = moved[1, places[i]]
        end_sweep(pace, rows, by_row)
        most -= 1


def sweep_with(
    sweep: Callable[[NDArray], NDArray], pace: NDArray, rows: NDArray
) -> None:
    """Do the sweeps that are due. ``sweep(order)`` does one, and returns `moved`."""
    order = np.zeros(len(rows), np.intp)
    while begin_sweep(pace, rows, order):
        end_sweep(pace, rows, sweep(order))
