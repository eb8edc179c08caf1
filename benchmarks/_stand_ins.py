"""Small made-up files in the form of each data set, on which every script can run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from _common import DATES, MFEAT_VIEWS, OPENML_IDS
from numpy.typing import NDArray
from scipy.special import expit

N_ROWS = 2400
CLASSES = {"letter": 6, "mfeat": 10, "pendigits": 10, "thyroid_ann": 3, "vehicle": 4}
WIDTHS = {"mfeat": 12, "pendigits": 16, "thyroid_ann": 21}
rng = np.random.default_rng(0)


def blobs(y: NDArray, width: int) -> NDArray:
    """Return rows that overlap a little with those of the other classes."""
    centres = rng.normal(size=(y.max() + 1, width))
    centres *= 2.5 / np.linalg.norm(centres, axis=1, keepdims=True)
    return centres[y] + rng.normal(size=(len(y), width))


def table(name: str) -> pd.DataFrame:
    y = rng.integers(CLASSES.get(name, 2), size=N_ROWS)
    X = pd.DataFrame(blobs(y, WIDTHS.get(name, 6))).add_prefix("x")
    if name == "mfeat":
        X.columns = [f"{view}_{k}" for view in MFEAT_VIEWS for k in range(2)]
    if name == "adult":
        X["relationship"] = rng.choice(["Husband", "Wife", "Own-child"], N_ROWS)
    if name == "german":
        X["credit_amount"] = rng.integers(250, 9000, N_ROWS)
        y += 1
    return X.assign(**dict.fromkeys(DATES.get(name, []), 1), target=y)


def outputs() -> Iterator[tuple[str, pd.DataFrame]]:
    for name, n_classes in ("agnews_gpt2", 4), ("cifar10_logits", 10):
        logits = 5 * rng.normal(size=(N_ROWS, n_classes))
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        yield name, pd.DataFrame(logits).add_prefix("logit_").assign(target=y)
    for name in "pac_imagenet", "pac_stance":
        confidence = rng.beta(6, 0.5, N_ROWS)
        y = 1 * (rng.random(N_ROWS) < confidence)
        yield name, pd.DataFrame({"answer": 1, "confidence": confidence, "target": y})
    y = rng.integers(2, size=N_ROWS)
    cheap, costly = 6 * (y - 0.5) + 2.5 * rng.normal(size=(2, N_ROWS))
    frame = pd.DataFrame({"tfidf": cheap, "minilm": costly, "target": y})
    yield "toxic_two_models", frame
    words = pd.DataFrame(rng.normal(size=(N_ROWS, 3)))
    tags = 1 * (rng.random(words.shape) < expit(4 * words))
    yield "tmc2007", words.add_prefix("word_").join(tags.add_prefix("tag_"))


def write_embeddings(path: Path) -> None:
    split = np.repeat(["train", "val", "test", "oos_test"], [400, 300, 300, 100])
    topic = np.where(split == "oos_test", 8, rng.integers(8, size=len(split)))
    intent = np.where(topic < 8, topic.astype(str), "oos")
    domain = np.where(topic < 8, (topic // 2).astype(str), "oos")
    X = blobs(topic, 16).repeat(8, axis=1) + 0.1 * rng.normal(size=(len(topic), 128))
    np.savez(path, X=X / 12, intent=intent, domain=domain, split=split)


def write(folder: Path) -> None:
    names = *OPENML_IDS, *DATES, "mfeat", "noaa_weather"
    for name, frame in [*((name, table(name)) for name in names), *outputs()]:
        frame.to_csv(folder / f"{name}.csv.gz", index=False)
    prices = pd.DataFrame({"feature": ["x0", "x1"], "cost": [5, 20]})
    for name in "heart_cleveland", "pima", "thyroid_ann":
        prices.to_csv(folder / f"{name}.costs.csv", index=False)
    write_embeddings(folder / "clinc150_embeddings.npz")
