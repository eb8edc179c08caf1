"""The solver's state as records, and the compiled passes over all rows of it.

The letters are those of `_problem`, and the terms those of `_ascent`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._compiled.jit import compiled


def _record(fields: str) -> np.dtype:
    return np.dtype([(name, np.float64) for name in fields.split()], align=True)


#: All that the solver holds for a row: its sign, weight and alpha; the coef, then the
#: values, of alpha's functions and of the mean; the coef and the value of the trend;
#: and whether it has moved.
ROW = _record("y s a b u w mean_u mean_w h g mean_h mean_g anchor trend moved")
#: What the sweeps over a working set share.
PACE = _record(
    # The loss: offsets and slopes of the pieces a and b, and the C of each function.
    "a0 b0 ah ag bh bg Ch Cg "
    # They end after so many more, or once the misfit is below the goal.
    "n_sweeps misfit goal "
    # The rate is 3 / age, and `kept` is what it has left of the earlier mean.
    "age ageing rate kept "
    # Steps see a `share` of the trend. A row's `trend` is the part that they do not.
    # The mean is what the rows hold plus `shift` times that part, and alpha's functions
    # are ahead of what the rows hold by `lead` along it.
    "share shift_h shift_g lead_h lead_g "
    # The state of a Lehmer generator, which shuffles the rows.
    "draw"
)


@compiled(no_cpython_wrapper=True, forceinline=True)
def pieces(p: Any, margin: float, g: float) -> tuple[float, float]:
    """Return both pieces of the loss, at y * h and g."""
    return p.a0 - p.ah * margin - p.ag * g, p.b0 - p.bh * margin - p.bg * g


@compiled(no_cpython_wrapper=True, forceinline=True)
def coef_of(p: Any, y: float, a: float, b: float) -> tuple[float, float]:
    """Return the u and w of one row's alpha."""
    return p.Ch * (p.ah * a + p.bh * b) * y, p.Cg * (p.ag * a + p.bg * b)


@compiled()
def survey(pace: NDArray, rows: NDArray, slack: NDArray) -> tuple[float, float, float]:
    """Return the mean's primal objective, alpha's dual one, and their distance.

    `slack` gets how far each row's pieces must move before its alpha should. It is
    positive only for a row that rests in a corner of its triangle.
    """
    p = pace[0]
    primal = 0.0
    dual = 0.0
    distance = 0.0
    for i in range(len(rows)):
        r = rows[i]
        pa, pb = pieces(p, r.y * r.mean_h, r.mean_g)
        primal += r.s * max(pa, pb, 0.0)
        primal += (r.mean_u * r.mean_h / p.Ch + r.mean_w * r.mean_g / p.Cg) / 2
        dual += r.a * p.a0 + r.b * p.b0 - (r.u * r.h / p.Ch + r.w * r.g / p.Cg) / 2
        distance += (r.u - r.mean_u) * (r.h - r.mean_h) / (2 * p.Ch)
        distance += (r.w - r.mean_w) * (r.g - r.mean_g) / (2 * p.Cg)
        if r.a == 0 and r.b == 0:
            slack[i] = -max(pa, pb)
        elif r.a == r.s:
            slack[i] = pa - max(pb, 0.0)
        else:
            slack[i] = pb - max(pa, 0.0) if r.b == r.s else 0.0
    return primal, dual, distance


@compiled()
def coast(rows: NDArray, kept: float) -> None:
    """Move the mean as it does while alpha stands still."""
    for i in range(len(rows)):
        r = rows[i]
        r.mean_u = r.u + kept * (r.mean_u - r.u)
        r.mean_w = r.w + kept * (r.mean_w - r.w)
        r.mean_h = r.h + kept * (r.mean_h - r.h)
        r.mean_g = r.g + kept * (r.mean_g - r.g)


@compiled()
def check_out(pace: NDArray, rows: NDArray, active: NDArray, copies: NDArray) -> None:
    """Copy the active rows for sweeps, and measure alpha's lead along the trend."""
    p = pace[0]
    lead_h = 0.0
    lead_g = 0.0
    for i in range(len(rows)):
        r = rows[i]
        lead_h += r.trend * (r.u - r.mean_u)
        lead_g += r.trend * (r.w - r.mean_w)
    p.lead_h = lead_h
    p.lead_g = lead_g
    p.shift_h = 0
    p.shift_g = 0
    p.kept = 1
    for i in range(len(active)):
        copies[i] = rows[active[i]]
        copies[i].moved = 0


@compiled()
def check_in(
    pace: NDArray,
    rows: NDArray,
    active: NDArray,
    copies: NDArray,
    sources: NDArray,
    change: NDArray,
) -> int:
    """Put swept copies back, and bring all rows up to date as far as needs no kernel.

    Had alpha stood still, the mean would have coasted. The rest is the `change` in the
    coef of some `sources`, whose number is returned. Resting rows have yet to feel it.
    """
    p = pace[0]
    count = 0
    coast(rows, p.kept)
    for i in range(len(active)):
        old = rows[active[i]]
        new = copies[i]
        if new.moved:
            sources[count] = active[i]
            change[count, 0] = new.u - old.u
            change[count, 1] = new.w - old.w
            change[count, 2] = new.mean_u - old.mean_u
            change[count, 3] = new.mean_w - old.mean_w
            count += 1
        rows[active[i]] = new
    for i in range(len(rows)):
        r = rows[i]
        r.mean_u += r.anchor * p.shift_h
        r.mean_w += r.anchor * p.shift_g
        r.mean_h += r.trend * p.shift_h
        r.mean_g += r.trend * p.shift_g
    return count


@compiled(nogil=False)
def add_values(rows: NDArray, targets: NDArray, values: NDArray) -> None:
    """Add to the four values of some rows."""
    for i in range(len(targets)):
        r = rows[targets[i]]
        r.h = r.h + values[i, 0]
        r.g = r.g + values[i, 1]
        r.mean_h = r.mean_h + values[i, 2]
        r.mean_g = r.mean_g + values[i, 3]
