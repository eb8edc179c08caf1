"""Two models whose outputs are independent evidence, so their sum is the truth."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from skreject import CascadeClassifier, PrecomputedClassifier

stored = partial(PrecomputedClassifier, "logits", classes=[0, 1])


def logits(n_rows, seed=0, spreads=(2.5, 2.5)):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    noise = rng.normal(size=(n_rows, len(spreads)))
    values = np.outer(y - 0.5, np.square(spreads)) + noise * spreads
    return pd.DataFrame(values, columns=["cheap", "api", "dear"][: len(spreads)]), y


def cascade(names=("cheap", "api"), **params):
    defaults = {"prices": {"api": 1}, "budget": 0.35, "blend": True}
    stages = [(name, stored(columns=name)) for name in names]
    return CascadeClassifier(stages, **defaults | params)


def fill_as_asked(model, X):
    """Return X with only the outputs that the model asks for."""
    known = X.assign(**dict.fromkeys(X.columns[1:], np.nan))
    for _ in X.columns:
        needed = model.required_stage(known)
        for name in set(needed) - {None}:
            assert known.loc[needed == name, name].isna().all()
            known.loc[needed == name, name] = X.loc[needed == name, name]
    assert set(model.required_stage(known)) == {None}
    return known


ASKED = []


class Adds(ClassifierMixin, BaseEstimator):
    """Takes the sum of the first columns for the log-odds, and logs its rows."""

    def __init__(self, n_columns=1):
        self.n_columns = n_columns

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        ASKED.append((self.n_columns, X[:, 0].tolist()))
        return expit(np.outer(X[:, : self.n_columns].sum(axis=1), [-1, 1]))


def evidence(n_rows, seed=0):
    """Two independent log-likelihood ratios, so that `Adds` is exactly calibrated."""
    rng = np.random.default_rng(seed)
    y, spread = rng.integers(2, size=n_rows), np.array([2.0, 3.5])
    return np.outer(y - 0.5, spread**2) + spread * rng.normal(size=(n_rows, 2)), y


def adding_cascade(**params):
    defaults = {"prices": {"both": 3}, "error_cost": 100, "random_state": 0}
    return CascadeClassifier([("one", Adds(1)), ("both", Adds(2))], **defaults | params)
