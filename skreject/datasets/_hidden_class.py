"""Two known classes, and a third that hides between them."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skreject._utils.params import check_flag, check_integer, check_real, draw_seed

# In degrees. The larger a candidate's angle, the better it shows the hidden class.
_ANGLES = range(10, 100, 10)


def make_hidden_class(
    n_samples: int = 600,
    *,
    hidden_fraction: float = 1 / 3,
    separation: float = 4.0,
    height: float = 6.0,
    noise: float = 1.0,
    as_frame: bool = False,
    return_X_y: bool = False,
    random_state: Any = None,
) -> Any:
    """Generate two known classes, and a third that is labelled at random.

    All three are unit Gaussians in three dimensions, of which two are observed.
    The hidden class lies midway between the others in the observed plane, and is
    raised along the third axis. Nine candidates measure along lines at 10, 20, ...
    90 degrees to that plane, so the steeper ones show it better.

    Parameters
    ----------
    n_samples : int, default=600
        The number of rows.
    hidden_fraction : float, default=1/3
        The share of rows in the hidden class.
    separation : float, default=4.0
        The distance between the centres of the known classes.
    height : float, default=6.0
        How far the hidden class is raised.
    noise : float, default=1.0
        The standard deviation of each candidate's own measurement error. Without
        it, any angle would give the third axis exactly.
    as_frame : bool, default=False
        Whether `data` is a pandas frame, and `candidates` gives columns by name.
    return_X_y : bool, default=False
        Whether to return only ``(data, target)``.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    data : Bunch
        With these attributes:

        data : ndarray or DataFrame of shape (n_samples, 11)
            The two observed columns, then the candidates by rising angle.
        target : ndarray of shape (n_samples,)
            The labels to train on: 0 or 1, by a fair coin for hidden rows.
        true_target : ndarray of shape (n_samples,)
            0, 1, or -1 for the hidden class, which is the default marker.
        hidden : ndarray of bool of shape (n_samples,)
            Whether each row is of the hidden class.
        candidates : dict
            Each candidate's columns, for :class:`~skreject.ExploratoryLearner`.
        angles : dict
            Each candidate's angle, in degrees.
        feature_names : list of str
            The names of the columns.

    Examples
    --------
    >>> from skreject.datasets import make_hidden_class
    >>> data = make_hidden_class(random_state=0)
    >>> data.data.shape, data.candidates["angle_90"], int(data.hidden.sum())
    ((600, 11), [10], 200)
    """
    check_integer("n_samples", n_samples, 1)
    check_real("hidden_fraction", hidden_fraction, 0, 1)
    for name, length in (
        ("separation", separation),
        ("height", height),
        ("noise", noise),
    ):
        check_real(name, length, 0)
    check_flag("as_frame", as_frame)
    check_flag("return_X_y", return_X_y)
    rng = np.random.default_rng(draw_seed(random_state))
    truth = np.arange(n_samples) % 2
    truth[: round(hidden_fraction * n_samples)] = -1
    truth = rng.permutation(truth)
    hidden = truth == -1
    # The centres of classes 0, 1 and -1.
    centres = np.array(
        [[-separation / 2, 0, 0], [separation / 2, 0, 0], [0, 0, height]]
    )
    points = centres[truth] + rng.standard_normal((n_samples, 3))
    radians = np.radians(_ANGLES)
    lines = np.array([np.zeros_like(radians), np.cos(radians), np.sin(radians)])
    measured = points @ lines + noise * rng.standard_normal((n_samples, len(_ANGLES)))
    X: Any = np.hstack([points[:, :2], measured])
    y = np.where(hidden, rng.integers(2, size=n_samples), truth)
    angles = {f"angle_{angle}": angle for angle in _ANGLES}
    names = ["x1", "x2", *angles]
    if as_frame:
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError(
                "as_frame=True needs pandas: pip install pandas"
            ) from error
        X = pd.DataFrame(X, columns=names)
    if return_X_y:
        return X, y
    return Bunch(
        data=X,
        target=y,
        true_target=truth,
        hidden=hidden,
        candidates={name: [name if as_frame else names.index(name)] for name in angles},
        angles=angles,
        feature_names=names,
    )
