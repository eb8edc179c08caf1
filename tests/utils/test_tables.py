"""Frames in their less common forms are read as any other."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.dummy import DummyClassifier

from skreject import CoverageThresholdWrapper, NoveltyDetector, decide
from tests.helpers import assert_same_decision

WARDS, X, y = ["b", "a"] * 100, np.arange(200.0), np.arange(200) // 100
ENCODED = pa.table({"x": X, "ward": pa.array(WARDS).dictionary_encode()})


@pytest.mark.parametrize(
    ("frame", "kind"),
    [
        (ENCODED.to_pandas(types_mapper=pd.ArrowDtype), ["b", "a"]),
        (pa.table({"x": X, "ward": pa.array(WARDS, pa.string_view())}), "text"),
        (pl.from_arrow(ENCODED).cast({"ward": pl.Enum(["b", "a"])}), ["b", "a"]),
    ],
    ids=["pandas on Arrow", "string_view", "Enum"],
)
def test_text_in_any_dtype_gives_the_same_model(frame, kind):
    model = CoverageThresholdWrapper(
        DummyClassifier(), by="ward", cv=0.5, veto=NoveltyDetector(), random_state=0
    )
    plain = pd.DataFrame({"x": X, "ward": WARDS})
    expected = decide(model.fit(plain, y), plain)
    assert_same_decision(decide(model.fit(frame, y), frame), expected)
    ward = model.describe_input().columns["ward"]
    assert ward.get("categories", ward["type"]) == kind
