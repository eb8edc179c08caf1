"""A hidden-class task and a priced one, each with an oracle that keeps a log."""

import os
import pickle

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skreject import (
    ExploratoryLearner,
    PurchaseError,
    RejectOptionClassifier,
)
from skreject.datasets import make_hidden_class

DATA = make_hidden_class(1600, random_state=0)
X, y = DATA.data[:600], DATA.target[:600]
X_NEW, TRUTH = DATA.data[600:], DATA.true_target[600:]
WITH_IDS = np.column_stack([np.arange(1600), DATA.data[:, :2]])
QUICK_LAYER = RejectOptionClassifier(GaussianNB(), cost=0.3, calibration=None)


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
        "budget_ratio": 0.2,
        "max_layers": 2,
        "random_state": 0,
    }
    return ExploratoryLearner(**defaults | params)


def buyer(oracle, **params):
    return learner(oracle=oracle, id_column=0, **params)


SPREAD = np.array([2.0, 3.5, 2.5, 0.0])
CANDIDATES = {"strong": 1, "fair": 2, "noise": 3}
PRICES = {"strong": 3, "fair": 3, "noise": 1}


def patients(n_rows, seed=0, sick=0.5):
    """Independent log-likelihood ratios, of which the first is observed, and noise."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < sick).astype(int)
    noise = rng.normal(size=(n_rows, 4))
    return np.outer(y - 0.5, SPREAD**2) + np.where(SPREAD, SPREAD, 1) * noise, y


def money_learner(layer=None, **params):
    layer = RejectOptionClassifier(
        layer or LinearDiscriminantAnalysis(), calibration=None
    )
    defaults = {
        "candidates": CANDIDATES,
        "prices": PRICES,
        "error_cost": 100,
        "cost": 0.2,
        "budget_ratio": 1,
        "max_layers": 2,
        "random_state": 0,
    }
    return ExploratoryLearner(**{"estimator": layer} | defaults | params)


ROWS, DIAGNOSES = patients(700)
TABLE = pd.DataFrame(ROWS, columns=["seen", *PRICES]).reset_index(names="id")
VISITS = TABLE[["id", "seen"]]
FEES = {"draw": (2.1, ["strong", "fair"]), "courier": (0.3, ["fair", "noise"])}
IMPUTING = make_pipeline(SimpleImputer(), LinearDiscriminantAnalysis())


class TableLab:
    def __init__(self, table=TABLE):
        self.table, self.sold = table, []

    def __call__(self, name, ids):
        self.sold += [(name, id_) for id_ in ids.tolist()]
        return self.table.loc[ids, name]

    def __deepcopy__(self, memo):
        return self

    def bill(self, fees):
        payers = [{i for n, i in self.sold if n in names} for _, names in fees.values()]
        owed = (fee * len(p) for (fee, _), p in zip(fees.values(), payers, strict=True))
        return sum(PRICES[name] for name, _ in self.sold) + sum(owed)


def table_buyer(oracle, **params):
    defaults = {"candidates": list(PRICES), "oracle": oracle, "id_column": "id"}
    return money_learner(IMPUTING, **defaults | params)


def fill_orders(store, lab, call):
    """Repeat the call until it has its results. Return them, and the sheets."""
    sheets = []
    while len(sheets) < 20:
        try:
            return call(), sheets
        except PurchaseError as error:
            sheets.append(pickle.loads(pickle.dumps(error)).orders)
        for name, ids in sheets[-1].items():
            for part in ids[::2][::-1], ids[1::2]:
                if len(part):
                    store.add(name, part, lab(name, part))
    raise AssertionError(sheets)
