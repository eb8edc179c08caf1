"""Which steps of a Pipeline may see the rows that will certify a guarantee.

Those rows must look to the classifier like new ones. A step that was fitted to their
labels makes them look easier. Even without labels, a step that learns from each single
row treats the rows of its fit otherwise than new ones.
"""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import RandomTreesEmbedding
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

# The parts of scikit-learn whose steps read y only if their tags require it. Others
# hold steps that read it without saying so, such as `SelectKBest`.
_UNSUPERVISED = (
    "sklearn.cluster.",
    "sklearn.decomposition.",
    "sklearn.feature_extraction.",
    "sklearn.impute.",
    "sklearn.kernel_approximation",
    "sklearn.manifold.",
    "sklearn.neighbors.",
    "sklearn.neural_network.",
    "sklearn.preprocessing.",
    "sklearn.random_projection",
)
# These learn components or a vocabulary, in which a single row counts if X is wide.
_FOR_NARROW_ROWS = "sklearn.decomposition.", "sklearn.feature_extraction.text"
# `benchmarks/mistakes.py` shows that PCA keeps a bound with so many rows a column, and
# that it breaks one with a row a column.
_ROWS_A_COLUMN = 5


def is_sampler(step: Any) -> bool:
    """Tell whether a step adds or drops rows in `fit`, as imbalanced-learn's do."""
    return hasattr(step, "fit_resample")


def each_step(step: Any) -> Iterator[Any]:
    """Yield a fitted step, or if it only holds other steps, each of those."""
    if step is None or isinstance(step, str):  # "passthrough" or "drop".
        return
    # A subclass from anywhere else may do more than hold them.
    is_plain = type(step).__module__.startswith(("sklearn.", "imblearn."))
    if is_plain and isinstance(step, Pipeline):
        held = step.steps
    elif is_plain and isinstance(step, FeatureUnion):
        held = step.transformer_list
    elif is_plain and isinstance(step, ColumnTransformer):
        held = step.transformers_
    else:
        yield step
        return
    for _, inner, *_ in held:
        yield from each_step(inner)


def find_leak(step: Any, n_rows: int) -> str | None:
    """Say how a fitted step sets the rows of its fit apart, or None if it does not."""
    tags = get_tags(step) if isinstance(step, BaseEstimator) else None
    if isinstance(step, FrozenEstimator) or (tags and not tags.requires_fit):
        return None
    module = type(step).__module__
    if type(step) in (VarianceThreshold, RandomTreesEmbedding):
        return None
    if not module.startswith("sklearn."):
        return "may have learned from the labels of"
    if not module.startswith(_UNSUPERVISED) or (tags and tags.target_tags.required):
        return "has learned from the labels of"
    if isinstance(step, KernelPCA) or module.startswith("sklearn.manifold."):
        return "has learned a place for each of"
    if module.startswith(_FOR_NARROW_ROWS):
        width = _count_columns_learned(step)
        if n_rows < _ROWS_A_COLUMN * width:
            return f"has {width} columns for only {n_rows} rows, so it has adapted to"
    return None


def _count_columns_learned(step: Any) -> int:
    if getattr(step, "fixed_vocabulary_", False):
        return 0
    if hasattr(step, "vocabulary_"):
        return len(step.vocabulary_)
    return int(getattr(step, "n_features_in_", 0))
