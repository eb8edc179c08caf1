"""Two models whose logits are independent evidence, so that their sum is the truth."""

from functools import partial

import numpy as np
import pandas as pd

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
