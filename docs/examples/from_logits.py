"""A guaranteed error rate for a network, from nothing but its logits."""

import numpy as np

from skreject import PrecomputedClassifier, RiskThresholdWrapper

# These stand for your network's outputs on 10,000 rows that it was not trained on.
rng = np.random.default_rng(0)
labels = rng.integers(10, size=10_000)
logits = 3 * (rng.normal(size=(10_000, 10)) + 3 * np.eye(10)[labels])

network = PrecomputedClassifier("logits")
model = RiskThresholdWrapper(network, max_risk=0.02, random_state=0)
model.fit(logits[:5000], labels[:5000])
print(model.certificate_)
answers = model.predict(logits[5000:])  # A class, or -1 for "ask a person".
