"""Hold-outs and folds that respect groups and name the class that is too rare.

Classes are taken in the order in which they first appear, so that renaming them changes
no split.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from skreject._utils.inputs import listing
from skreject._utils.labels import codes_by_appearance
from skreject._utils.params import check_integer, is_integer, refuse
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn

Split = tuple[NDArray, NDArray]
# A class in two groups lands in one fold at most every other deal, so ten nearly
# always part it.
_MOST_DEALS = 10


def check_folds(
    name: str, cv: Any, expected: str = "an integer, a splitter or a list of splits"
) -> None:
    """Require something that gives folds."""
    if is_integer(cv):
        check_integer(name, cv, 2)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise refuse(name, expected, cv)


def make_folds(cv: Any, data: TrainingSet, seed: int | None = None) -> list[Split]:
    """Return the user's folds. An integer means stratified, and grouped if given.

    Its folds are stretches of the rows as they come, or with a `seed` are shuffled.
    """
    y = data.y
    if is_integer(cv):
        y = codes_by_appearance(y)
        classes, counts = np.unique(data.y, return_counts=True)
        if counts.max() < cv:
            raise ValueError(
                f"cv={cv} needs a class with {cv} rows, but the classes "
                f"{listing(classes)} have {listing(counts)}. Lower cv or add rows."
            )
        if data.groups is not None and (n_groups := len(np.unique(data.groups))) < cv:
            raise ValueError(f"cv={cv} needs {cv} groups, got {n_groups}. Lower cv.")
        splitter = StratifiedKFold if data.groups is None else StratifiedGroupKFold
        cv = splitter(cv, shuffle=seed is not None, random_state=seed)
    splits = check_cv(cv, y, classifier=True).split(data.X, y, data.groups)
    rows = np.arange(len(data.y))
    folds = [(rows[train], rows[test]) for train, test in splits if len(test)]
    if not folds:
        hint = "A generator can be used only once."
        raise refuse("cv", "a source of splits", cv, hint)
    for train, _ in folds if data.has_labels else ():
        require_classes(data.y, train, "a training fold", at_least=2)
    return folds


def deal_folds(
    data: TrainingSet, n_folds: int, rng: np.random.Generator
) -> list[Split]:
    """Return shuffled, stratified folds, however few rows a class has.

    The only row of a class is never tested, so that every fold can learn it.
    """
    codes = codes_by_appearance(data.y)
    if data.groups is not None:
        groups = np.unique(data.groups, return_inverse=True)[1]
        # A class in one fold alone would be missing when that fold is tested.
        for _ in range(_MOST_DEALS):
            fold = rng.permutation(groups.max() + 1)[groups] % n_folds
            holders = np.unique(codes * n_folds + fold) // n_folds
            if np.bincount(holders).min() > 1:
                break
    else:
        order = rng.permutation(len(codes))
        # NumPy sorts small integers by counting, which is far quicker.
        keys = codes[order].astype(np.min_scalar_type(codes.max()))
        order = order[np.argsort(keys, kind="stable")]
        fold = np.empty(len(codes), dtype=np.intp)
        fold[order] = np.arange(len(codes)) % n_folds
        fold[np.bincount(codes)[codes] == 1] = -1
    tested = np.flatnonzero(np.bincount(fold + 1)[1:])
    if not tested.size:
        raise ValueError(
            f"Each of the classes {listing(data.y)} has 1 sample, so none can be held "
            "out. Add rows."
        )
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in tested]
    for train, _ in folds:
        if np.count_nonzero(np.bincount(codes[train])) < 2:
            require_classes(data.y, train, "a training fold", at_least=2)
    return folds


def shuffled_folds(cv: Any, data: TrainingSet, rng: np.random.Generator) -> list[Split]:
    """Return the user's folds, where an integer means so many shuffled ones."""
    return deal_folds(data, cv, rng) if is_integer(cv) else make_folds(cv, data)


def hold_out(data: TrainingSet, share: float, rng: np.random.Generator) -> Split:
    """Hold out about that share of each class, or of the groups if there are any."""
    units = np.arange(len(data.y)) if data.groups is None else data.groups
    strata = [usable := data.row_weights > 0]
    if data.groups is None:
        codes = codes_by_appearance(data.y)
        strata = [usable & (codes == code) for code in range(codes.max() + 1)]
    held = np.zeros(units.max() + 1, dtype=bool)
    for stratum in strata:
        members = rng.permutation(np.unique(units[stratum]))
        count = max(round(share * len(members)), 1)
        held[members[: min(count, len(members) - 1)]] = True
    if not held.any():
        what = "1 group" if data.groups is not None else "1 sample of each class"
        raise ValueError(f"Nothing can be held out of {what}. Add rows.")
    return np.flatnonzero(~held[units]), np.flatnonzero(held[units])


def hold_out_last(data: TrainingSet, share: float) -> Split:
    """Hold out that share of the rows at the end, or the groups that end last."""
    units = np.arange(len(data.y)) if data.groups is None else data.groups
    in_order = units[in_order_of_time(data, np.unique(units, return_index=True)[1])]
    if len(in_order) < 2:
        what = "1 sample" if data.groups is None else "1 group"
        raise ValueError(f"Nothing can be held out of {what}. Add rows.")
    count = min(max(round(share * len(in_order)), 1), len(in_order) - 1)
    is_held = np.isin(units, in_order[-count:])
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def in_order_of_time(data: TrainingSet, rows: NDArray) -> NDArray:
    """Sort rows by their place in X, or by that of the last row of their group."""
    if data.groups is None:
        return np.sort(rows)
    ends = np.zeros(data.groups.max() + 1, dtype=np.intp)
    np.maximum.at(ends, data.groups, np.arange(len(data.y)))
    return rows[np.argsort(ends[data.groups[rows]], kind="stable")]


def shuffle_units(data: TrainingSet, rng: np.random.Generator) -> NDArray:
    """Return independent rows in a random order: all, or a random one of each group."""
    rows = rng.permutation(len(data.y))
    if data.groups is None:
        return rows
    # Shuffled again, since a large group tends to show its first row early.
    return rng.permutation(rows[np.unique(data.groups[rows], return_index=True)[1]])


def check_training_rows(y: NDArray, rows: NDArray) -> None:
    """Require two classes among the rows, and warn of any that was wholly held out."""
    require_classes(y, rows, "the rows left for training", at_least=2)
    if len(unseen := np.setdiff1d(y, y[rows])):
        warn(
            f"Every row of class {listing(unseen)} was held out, so it will never be "
            "predicted. Add rows of it, or lower cv."
        )


def require_classes(
    y: NDArray, rows: NDArray, where: str, *, at_least: int | None = None
) -> None:
    """Require all classes, or `at_least` so many, among the rows."""
    classes, counts = np.unique(y, return_counts=True)
    absent = ~np.isin(classes, np.unique(y[rows]))
    if (~absent).sum() < (at_least or len(classes)):
        raise ValueError(
            f"Class {listing(classes[absent])} is missing from {where}: it has only "
            f"{listing(counts[absent])} of the rows, or too few groups, or the rows "
            "are sorted by class. Change cv, add rows of that class, or merge it with "
            "another."
        )
