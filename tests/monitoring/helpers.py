"""A stream whose probabilities are true, and an error budget on it."""

import numpy as np
from scipy.special import expit

from skreject import AdaptiveThresholdWrapper
from tests.helpers import frozen_echo


def stream(n_rows, rng, strength=1.0):
    logit = rng.normal(0, 3, n_rows)
    y = rng.random(n_rows) < expit(strength * logit)
    return expit(logit)[:, None], y.astype(int)


def fitted(**params):
    model = AdaptiveThresholdWrapper(frozen_echo(), **params)
    return model.fit(*stream(1000, np.random.default_rng(0)))
