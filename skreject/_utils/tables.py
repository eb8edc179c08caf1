"""Reading X, whatever holds it: an array, a list, a sparse matrix or a frame.

Frames (pandas, polars, Arrow) are recognised and built through narwhals. Only the
code that records and rebuilds their dtypes knows one library from another.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time
from itertools import count
from numbers import Number
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

# On their way to NumPy, Arrow columns of these types lose their gaps, zone or kind.
_LOSSY_IN_ARROW = re.compile("^dictionary|^date|tz=")
# How Arrow, pandas and polars name the dtype of categories.
_CATEGORICAL = re.compile("dictionary|category|Categorical|Enum")
# So many cells show which texts are common. Beyond a few, looking costs what it saves.
_SAMPLED_CELLS = 1000
_COMMON_TEXTS = 4

Kind = Literal["number", "text", "category"]


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into a Python one."""
    return value.item() if isinstance(value, np.generic) else value


def exactly_plain(value: Any) -> Any:
    """As `plain`, which would turn a time in nanoseconds into an integer."""
    is_time = isinstance(value, np.datetime64 | np.timedelta64)
    if is_time and isinstance(value.item(), int):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        return coarse.item() if coarse == value else value
    return plain(value)


def one_spelling(value: Any) -> Any:
    """Return the same value for every spelling of a time. One without a zone is UTC."""
    if hasattr(value, "to_numpy"):  # pandas' times, which may hold nanoseconds.
        value = exactly_plain(value.to_numpy())
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    return datetime.combine(value, time()) if isinstance(value, date) else value


def is_missing(value: Any) -> bool:
    """Tell whether a cell is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA has no truth value.
        return True
    except ValueError:  # The cell holds an array.
        return False


def headers(X: Any) -> list[Any]:
    """Return a frame's column labels. Anything else has none."""
    # This is asked very often, and narwhals takes long to tell what it was given.
    if X is None or isinstance(X, np.ndarray | list):
        return []
    if nw.dependencies.is_pandas_dataframe(X):
        return X.columns.tolist()
    if not nw.dependencies.is_into_dataframe(X):
        return []
    try:
        return nw.from_native(X).columns
    except nw.exceptions.DuplicateError:  # A user's classifier may not mind.
        return list(X.columns)


def column_names(X: Any) -> list[str]:
    """Return the headers if all are text. Only such names are checked or kept."""
    names = headers(X)
    return names if all(isinstance(name, str) for name in names) else []


def are_placeholders(labels: list[Any]) -> bool:
    """Tell whether these are what a library calls the columns of a bare array."""
    return all(label in (k, f"column_{k}") for k, label in enumerate(labels))


class RowLabels(NamedTuple):
    """pandas' index. Other tables have no labels, and count as having the default."""

    labels: list[Any]
    #: Whether it is the range 0, 1, 2, ... that pandas gives to rows without labels.
    is_range: bool
    name: Any


def row_labels(X: Any) -> RowLabels:
    """Return what a table calls its rows."""
    if not hasattr(X, "loc"):
        return RowLabels([], is_range=True, name=None)
    labels = X.index.tolist()
    is_range = hasattr(X.index, "step") and labels == list(range(len(labels)))
    return RowLabels(labels, is_range, X.index.name)


def named_index(X: Any) -> Any:
    """Return pandas' index if it has a name, by which the user declares it as ids."""
    if hasattr(X, "loc") and any(name is not None for name in X.index.names):
        return X.index
    return None


def are_reordered(first: Any, second: Any) -> bool:
    """Tell whether two pandas objects have the same row labels in another order."""
    if len(first) != len(second) or first.index.equals(second.index):
        return False
    return set(first.index) == set(second.index)


def has_no_rows(X: Any) -> bool:
    """Tell whether X is an empty batch."""
    shape = getattr(X, "shape", None)
    if shape is None:
        return isinstance(X, list | tuple) and not X
    return shape[:1] == (0,)


def has_number_categories(X: Any) -> bool:
    """Tell whether X is a frame in which some categories are numbers."""
    if not nw.dependencies.is_pandas_dataframe(X):
        return False
    kinds = [each.categories.dtype.kind for each in X.dtypes if each.name == "category"]
    return any(kind in "biuf" for kind in kinds)


def as_table(X: Any) -> Any:
    """Return X as a frame, a CSR matrix or an array, without reading a cell."""
    if sparse.issparse(X):
        return without_duplicates(X.tocsr())
    return X if headers(X) else as_array(X)


def as_array(X: Any) -> NDArray:
    """Return X as a dense array. In a list, numbers among text stay numbers."""
    if nw.dependencies.is_pyarrow_table(X):
        columns = list(each_column(X))
        is_mixed = len(columns) > 1 and any(c.dtype.kind not in "biuf" for c in columns)
        return np.column_stack([c.astype(object) if is_mixed else c for c in columns])
    if hasattr(X, "to_pylist") and _LOSSY_IN_ARROW.search(_type_name(X)):
        X = X.to_pylist()
    if sparse.issparse(X):
        return X.toarray()
    if isinstance(X, list | tuple):
        return np.asarray(_unmask_each(X), dtype=object)
    cells = np.asarray(_unmask(X))
    if _lost_digits(X, cells):
        exact = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
        return np.array(exact, dtype=object)
    return cells


def _unmask(X: Any) -> Any:
    """Turn masked cells into gaps. NumPy would read what lies under the mask."""
    if not (isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X)):
        return X
    cells = np.array(X.data, dtype=X.dtype if X.dtype.kind in "fmM" else object)
    cells[np.ma.getmaskarray(X)] = None
    return cells if cells.ndim else cells.item()


def _unmask_each(rows: Sequence[Any]) -> Sequence[Any]:
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows))):
        return list(map(_unmask, rows))
    return rows


def _lost_digits(column: Any, cells: NDArray) -> bool:
    """Tell whether a gap has turned large integers into floats, which round them."""
    if cells is column or cells.dtype.kind != "f" or cells.ndim != 1:
        return False
    return "int" in _type_name(column).lower() and bool((abs(cells) >= 2**53).any())


def _type_name(column: Any) -> str:
    return str(getattr(column, "dtype", getattr(column, "type", "")))


def spelled_number(text: str) -> float:
    """Return the finite number that some text spells, as "2.31" does, or else NaN."""
    try:
        number = float(text)
    except ValueError:
        return np.nan
    return number if np.isfinite(number) and "_" not in text else np.nan


def as_numbers(X: Any) -> tuple[NDArray, NDArray]:
    """Return cells as floats, and a mask of those that are present but no number."""
    cells = as_array(X)
    is_other = np.zeros(cells.shape, dtype=bool)
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64), is_other
    values = np.full(cells.shape, np.nan)
    for place, cell in np.ndenumerate(cells):
        if isinstance(plain(cell), Number) and cells.dtype.kind not in "mM":
            values[place] = cell
        else:
            is_other[place] = not is_missing(cell)
    return values, is_other


def are_categories(X: Any) -> list[bool]:
    """Tell which columns of a frame are categorical, or whether a lone one is."""
    columns = [take_columns(X, k) for k in range(len(headers(X)))] or [X]
    return [bool(_CATEGORICAL.match(_type_name(column))) for column in columns]


def library_of(X: Any) -> str:
    """Name a frame's library, such as "pandas", "polars" or "pyarrow"."""
    if nw.dependencies.is_pandas_dataframe(X):  # Its headers may repeat.
        return "pandas"
    return str(nw.from_native(X).implementation.value)


def library_of_series(X: Any) -> str | None:
    """Name the library of a lone column, or return None for anything else."""
    if not nw.dependencies.is_into_series(X):
        return None
    return str(nw.from_native(X, series_only=True).implementation.value)


def home_of(X: Any) -> tuple[str | None, Any]:
    """Return the library of a frame or a lone column, and its index if it has one."""
    if isinstance(X, np.ndarray | list):
        return None, None
    library = library_of(X) if headers(X) else library_of_series(X)
    return library, X.index if library == "pandas" else None


def has_only_numbers(X: Any) -> bool:
    """Tell whether all columns of a frame are numeric or boolean."""
    if nw.dependencies.is_pandas_dataframe(X):  # Its headers may repeat.
        return all(dtype.kind in "biuf" for dtype in X.dtypes)
    return all(dtype.is_numeric() for dtype in nw.from_native(X).schema.values())


def without_duplicates(X: Any) -> Any:
    """Return X with one entry a cell, if it is a CSR matrix. Row norms need that."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def count_rows(X: Any) -> int:
    """Count the rows of anything that a classifier may take."""
    if len(getattr(X, "shape", ())) > 0:
        return int(X.shape[0])
    if hasattr(X, "__array__"):
        return len(np.asarray(X))
    if not isinstance(X, Sequence) or isinstance(X, str):
        raise TypeError(
            f"X must hold one entry a row, such as an array, a data frame or a "
            f"list, got {type(X).__name__}."
        )
    return len(X)


def take_rows(X: Any, rows: NDArray) -> Any:
    """Select rows by position, keeping the kind of container."""
    if type(X) is np.ndarray:  # scikit-learn's checks take longer than the copy.
        return X[rows]
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if nw.dependencies.is_pyarrow_table(X) and "_view" in str(X.schema.types):
        return _take_from_views(X, rows)
    if getattr(X, "ndim", None) == 1 and hasattr(X, "take"):  # Such as a pandas Index.
        return X.take(np.arange(len(X))[rows])
    if isinstance(X, Sequence):
        return [X[row] for row in np.arange(len(X))[rows].tolist()]
    return _safe_indexing(X if hasattr(X, "__getitem__") else np.asarray(X), rows)


def _take_from_views(table: Any, rows: NDArray) -> Any:
    """Arrow has no way to take rows of a string_view, so go by ordinary strings."""
    schema = table.schema
    for place, field in enumerate(schema):
        if (kind := str(field.type)) in ("string_view", "binary_view"):
            column = table.column(place).cast("large_" + kind.removesuffix("_view"))
            table = table.set_column(place, field.name, column)
    return table.take(rows).cast(schema)


def take_metadata(values: dict[str, Any], rows: NDArray, n_rows: int) -> dict[str, Any]:
    """Select rows of those values that have an entry for each of `n_rows`."""

    def is_per_row(value: Any) -> bool:
        sized = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        return sized and count_rows(value) == n_rows

    return {k: take_rows(v, rows) if is_per_row(v) else v for k, v in values.items()}


def take_columns(X: Any, columns: Any) -> Any:
    """Select columns by position, keeping the kind of container unless it is a list."""
    if type(X) is np.ndarray and X.ndim == 2 and not isinstance(columns, tuple):
        return X[:, columns]
    return _safe_indexing(X if hasattr(X, "shape") else np.asarray(X), columns, axis=1)


def each_column(X: Any) -> Iterator[NDArray]:
    """Yield the columns of a dense table, each as an array of its own dtype."""
    return (as_array(take_columns(X, position)) for position in range(X.shape[1]))


def list_columns(X: Any) -> list[NDArray]:
    """Return the columns of a table as arrays. A lone column is a table of one."""
    if headers(X):
        return list(each_column(X))
    cells = as_array(X)
    return list(cells.T) if cells.ndim == 2 else [cells]


def distinct(column: NDArray) -> tuple[list[Any], NDArray]:
    """Return the distinct values, with any gap as None, and each cell's position."""
    if column.dtype.kind in "mM":  # Finer units would turn into integers.
        column = column.astype(f"{column.dtype.kind}8[us]")
    if column.dtype.kind == "O":
        found: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(found.__getitem__, column.tolist()), int, len(column))
        values = list(found)
    else:
        unique, codes = np.unique(column, return_inverse=True)
        values = unique.tolist()
    places: dict[Any, int] = {}
    values = [None if is_missing(value) else plain(value) for value in values]
    merged = [places.setdefault(value, len(places)) for value in values]
    return list(places), np.array(merged, dtype=np.intp)[codes]


def table_like(X: Any, values: NDArray, names: list[Any]) -> Any:
    """Return the values as a frame of X's library, if X is a frame."""
    if not headers(X):
        return values
    columns = dict(zip(names, values.T, strict=True))
    return nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()


def build_frame(columns: dict[str, NDArray], library: str, index: Any) -> Any:
    """Return a frame of the named library, with pandas' index if there is one."""
    series = {name: _as_series(name, cells, library) for name, cells in columns.items()}
    frame = nw.from_dict(series).to_native()
    if index is not None and library == "pandas":
        frame.index = index
    return frame


def _as_series(name: str, cells: NDArray, library: Any) -> Any:
    """Text is slow to convert, so the commonest texts are converted only once."""
    if cells.dtype.kind not in "UO":
        return nw.new_series(name, cells, backend=library)
    sample = Counter(cells[:: len(cells) // _SAMPLED_CELLS + 1].tolist())
    common = [value for value, _ in sample.most_common(_COMMON_TEXTS)]
    numbers = np.full(len(cells), -1, dtype=np.int8)
    for number, value in enumerate(common, start=1):
        numbers += (cells == value) * np.int8(number)
    rare = np.flatnonzero(numbers < 0)
    places = numbers.astype(np.intp)
    places[rare] = len(common) + np.arange(len(rare))
    values = common + cells[rare].tolist()
    dtype = nw.String if all(isinstance(value, str) for value in common) else None
    few = nw.new_series(name, values, dtype, backend=library)
    return nw.maybe_reset_index(few[places])


def append_columns(X: Any, values: NDArray, names: list[str], kinds: list[Kind]) -> Any:
    """Return a table with further columns on its right. NaN is a gap in any kind."""
    if sparse.issparse(X):
        return sparse.hstack([X, values], format="csr")
    if not headers(X):
        return np.hstack([X, values])
    library = nw.get_native_namespace(X)
    parts = [nw.from_native(X)]
    for name, kind, column in zip(names, kinds, values.T, strict=True):
        if kind == "number":
            added = nw.new_series(name, column.astype(float), backend=library)
        else:
            cells = [None if is_missing(cell) else cell for cell in column]
            text = nw.new_series(name, cells, nw.String, backend=library)
            added = text.cast(nw.Categorical) if kind == "category" else text
        parts.append(added.to_frame())
    return nw.concat([*map(nw.maybe_reset_index, parts)], how="horizontal").to_native()
