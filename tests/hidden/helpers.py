"""A simulation whose hidden class is known."""

import numpy as np


def centres(n_known):
    return 3.2 * np.eye(n_known + 1)


def blobs(n_rows, mix=(0.5, 0.5), seed=0, share=0.3):
    """Unit Gaussians, the last of which is hidden. Returns X, the labels, the truth."""
    rng, n_known = np.random.default_rng(seed), len(mix)
    is_hidden = rng.random(n_rows) < share
    truth = np.where(is_hidden, -1, rng.integers(n_known, size=n_rows))
    X = centres(n_known)[truth] + rng.normal(size=(n_rows, n_known + 1))
    return X, np.where(is_hidden, rng.choice(n_known, n_rows, p=mix), truth), truth
