"""Sort questions into intents with a real embedding model, and refer all others.

It needs `pip install sentence-transformers`, and downloads all-MiniLM-L6-v2 (90 MB).

    python intents.py [questions.csv]

The file is a random sample of a few thousand real questions, with the columns "text"
and "intent". A question that is out of scope has the intent "other". Without a file,
questions are made up from templates, which are far easier than real ones.
"""

import sys
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import NoveltyDetector, RiskThresholdWrapper
from skreject.metrics import rejection_report

OPENINGS = "", "hi, ", "sorry, ", "quick question: ", "hello again, ", "urgent: "
CLOSINGS = "", "?", " please", " today", ", thanks"
ACCOUNTS = "savings", "current account", "credit card", "joint account", "debit card"
TEMPLATES = {
    "balance": ["how much is on my {}", "what is left on the {}", "check my {} total"],
    "freeze": ["block my {}", "someone stole my {} details", "put a stop on the {}"],
    "transfer": ["move money to my {}", "send 50 from the {}", "top up my {}"],
    "fees": ["what does the {} cost", "why was my {} charged", "is the {} free"],
    "statement": ["list what I spent on the {}", "mail me my {} history"],
    "other": ["who invented the {}", "write a poem on my {}", "translate '{}'"],
}


def make_questions() -> pd.DataFrame:
    rows = [
        (opening + template.format(account) + closing, intent)
        for intent, templates in TEMPLATES.items()
        for template, account in product(templates, ACCOUNTS)
        for opening, closing in product(OPENINGS, CLOSINGS)
    ]
    return pd.DataFrame(rows, columns=["text", "intent"])


def sure_and_near(detector: NoveltyDetector, classifier: Any, X: NDArray) -> NDArray:
    """Return the top probability times the cosine of the nearest training row."""
    return classifier.predict_proba(X).max(axis=1) * (1 + detector.score_samples(X))


questions = pd.read_csv(sys.argv[1]) if sys.argv[1:] else make_questions()
questions = questions.sample(frac=1, random_state=0)
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
X = encoder.encode(questions["text"].tolist(), normalize_embeddings=True)
y = questions["intent"].to_numpy()
train, certify, test = (slice(k, None, 3) for k in range(3))

in_scope = y[train] != "other"
X_train, y_train = X[train][in_scope], y[train][in_scope]
classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
classifier.fit(X_train, y_train)
detector = NoveltyDetector(metric="cosine").fit(X_train)

bot = RiskThresholdWrapper(
    FrozenEstimator(classifier),
    max_risk=0.03,
    max_miss={"other": 0.1},
    confidence=partial(sure_and_near, detector),
    random_state=0,
).fit(X[certify], y[certify])

print(bot.certificate_)
print(rejection_report(y[test], bot.predict(X[test])))
