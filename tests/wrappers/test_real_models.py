"""Other people's classifiers, on input that only they can read."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from skreject import LearnedConfidence, decide
from tests.helpers import name, overlapping, wrappers

X, y = overlapping(900)
LABELS = np.array(["ham", "spam"])[y]
HOLES = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
DOCUMENTS = [
    " ".join(f"c{j}level{round(2 * v) + 20}" for j, v in enumerate(row)) for row in X
]
FRAME = pd.DataFrame(HOLES, columns=list("abcd")).assign(
    ward=np.where(X[:, 3] > 1, "east", None),
    note=DOCUMENTS,
    day=pd.Timestamp("2020-01-01"),
)
BY_NAME = make_column_transformer(
    (SimpleImputer(), ["a", "d"]), (OneHotEncoder(), ["ward"])
)
CASES = {
    "boosting": (GradientBoostingClassifier(n_estimators=20, random_state=0), X),
    "histogram boosting": (HistGradientBoostingClassifier(max_iter=20), HOLES),
    "lightgbm": (
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        FRAME[list("abcd")],
    ),
    "documents": (make_pipeline(TfidfVectorizer(), MultinomialNB()), DOCUMENTS),
    "mixed frame": (
        make_pipeline(BY_NAME, DecisionTreeClassifier(max_depth=3, random_state=0)),
        FRAME,
    ),
}


@pytest.mark.parametrize(
    "confidence", ["auto", LearnedConfidence(cv=2, random_state=0)], ids=name
)
@pytest.mark.parametrize("index", range(3), ids=["chow", "coverage", "risk"])
@pytest.mark.parametrize("case", CASES)
def test_through_every_wrapper(case, index, confidence):
    classifier, rows = CASES[case]
    model = wrappers(classifier, confidence=confidence)[index].fit(
        rows[:600], LABELS[:600]
    )
    decision = decide(model, rows[600:])
    assert decision.accepted.mean() > 0.5
    assert (decision.label == LABELS[600:])[decision.accepted].mean() > 0.8
    assert (model.predict(rows[600:610]) != "reject").tolist() == decision.accepted[
        :10
    ].tolist()
