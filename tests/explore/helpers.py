"""A hidden-class task, and an oracle for it that keeps a log."""

import os

import numpy as np
from sklearn.naive_bayes import GaussianNB

from skreject import ExploratoryLearner, RejectOptionClassifier
from skreject.datasets import make_hidden_class

DATA = make_hidden_class(1600, random_state=0)
X, y = DATA.data[:600], DATA.target[:600]
X_NEW, TRUTH = DATA.data[600:], DATA.true_target[600:]
WITH_IDS = np.column_stack([np.arange(1600), DATA.data[:, :2]])
QUICK_LAYER = RejectOptionClassifier(GaussianNB(), cost=0.3)


class Lab:
    """Sells the candidates' columns by row number. Its copies share a log file."""

    def __init__(self, log_file=None, dies_at=None):
        self.log_file, self.dies_at, self.sold = log_file, dies_at, []

    def __call__(self, name, ids):
        if self.dies_at is not None and len(self.sold) >= self.dies_at:
            os._exit(9)
        cells = [(name, id_) for id_ in ids.tolist()]
        self.sold += cells
        if self.log_file is not None:
            with open(self.log_file, "a") as log:
                log.write("".join(f"{name}:{id_}\n" for name, id_ in cells))
        return DATA.data[ids][:, DATA.candidates[name]]


def learner(**params):
    defaults = {
        "estimator": QUICK_LAYER,
        "candidates": DATA.candidates,
        "random_state": 0,
    }
    return ExploratoryLearner(**defaults | params)


def buyer(oracle, **params):
    return learner(oracle=oracle, id_column=0, **params)
