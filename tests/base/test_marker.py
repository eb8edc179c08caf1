import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skreject._base.marker import append_marker, could_be_marker, resolve_marker


@pytest.mark.parametrize(
    ("classes", "marker"),
    [
        (["a", "b"], "reject"),
        (["reject", "reject_"], "reject__"),
        ([False, True], -1),
        ([-1, 1], -2),
        ([-7.0, -1.0], -8),
        ([-7, 3], -1),
    ],
)
def test_the_automatic_marker(classes, marker):
    assert resolve_marker("auto", np.array(classes)) == marker


@given(
    st.sets(st.integers(-4, 3), min_size=2)
    | st.sets(st.sampled_from(["a", "reject", "reject_"]), min_size=2),
    st.data(),
)
def test_a_marker_is_recognised_from_any_subset_of_its_classes(classes, data):
    classes = np.array(sorted(classes))
    marker = resolve_marker("auto", classes)
    assert append_marker(classes, marker).tolist() == [*classes.tolist(), marker]
    seen = data.draw(st.lists(st.sampled_from(classes.tolist()), min_size=1))
    assert could_be_marker(marker, np.array(seen))


@pytest.mark.parametrize("marker", [-1, 0.5, 2**70, "x"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint64, np.float32, object])
def test_no_value_is_altered_to_fit_a_dtype(dtype, marker):
    assert append_marker(np.array([0, 1], dtype=dtype), marker).tolist() == [
        0,
        1,
        marker,
    ]
