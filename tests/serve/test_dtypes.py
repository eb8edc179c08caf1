"""Whatever the dtype, a reply is what `decide` gives, or the server does not start.

The step hashes the dtype and the text of each cell, so any change to either shows.
"""

import json
import zlib
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skreject import RejectOptionClassifier, decide
from skreject.serve import make_app
from tests.serve.helpers import in_process

N_ROWS = 24
CET = timezone(timedelta(hours=1), "CET")
WORDS = ["icu", "", "Ünïcode", "None", "nan", "01", "2024-01-31"]
FLOATS = [0.1, 0.2, 0.3, 0.7, -3.0, 1e-4]
MOMENTS = [
    "2024-01-31T09:30:00",
    "2024-07-14T23:59:59",
    "2024-10-27T00:30:00",
    "2024-10-27T01:30:00",
    "1969-12-31T12:00:00",
]
FRACTIONS = {"s": "", "ms": ".123", "us": ".123456", "ns": ".123456789"}
SCALES = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DAYS = [date(2024, 1, 31), date(1969, 7, 20), date(2024, 2, 29)]
CLOCKS = [time(9, 30), time(0, 0), time(23, 59, 59)]
AMOUNTS = [Decimal("1.10"), Decimal("-12345678901234567.89"), Decimal("0.00")]
VECTORS = [[0.1, 0.2], [0.3, -1.0], [0.0, 0.7]]
TOKENS = [["a", "b"], [], ["c"]]
INTEGERS = [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]


def extremes(dtype):
    limits = np.iinfo(dtype)
    return [int(limits.min), int(limits.max), int(limits.max) - 1, 3]


def moments(unit, zone):
    """Return times as whole numbers, and as a client writes them."""
    texts = [moment + FRACTIONS[unit] for moment in MOMENTS]
    ticks = np.array(texts, f"M8[{unit}]").astype(np.int64).tolist()
    return ticks, [text + "Z" * bool(zone) for text in texts]


def durations(unit):
    seconds = [7200, 93_600, 0]
    fraction = int(FRACTIONS[unit][1:] or 0)
    ticks = [each * SCALES[unit] + fraction for each in seconds]
    texts = [f"PT{each}{FRACTIONS[unit]}S" for each in seconds]
    return [*ticks, -ticks[0]], [*texts, "-" + texts[0]]


def spelled(values):
    return values, [str(value) for value in values]


def plain(values):
    return values, values


def pandas_cases():
    def of(dtype):
        return lambda cells: pd.Series(
            np.array([*cells, None], object)[:-1], dtype=dtype
        )

    def times(unit, zone):
        def make(cells):
            column = pd.Series(np.array(cells, f"M8[{unit}]"))
            return column.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else column

        return make

    def objects(gap):
        def make(cells):
            cells = (gap if cell is None else cell for cell in cells)
            return pd.Series(np.fromiter(cells, object), dtype=object)

        return make

    for name in INTEGERS:
        yield name, of(name), plain(extremes(name)), False
        masked = name.capitalize().replace("Ui", "UI")
        yield masked, of(masked), plain(extremes(name)), True
    for name in "float16", "float32", "float64", "Float32", "Float64":
        yield name, of(name), plain(FLOATS), True
    yield "bool", of(bool), plain([True, False]), False
    yield "boolean", of("boolean"), plain([True, False]), True
    for name in "string[python]", "string[pyarrow]":
        yield name, of(name), plain(WORDS), True
    yield "inferred text", pd.Series, plain(WORDS), True
    for unit in FRACTIONS:
        for zone in None, "UTC", "Europe/Berlin", CET, timezone(timedelta(hours=-3.5)):
            yield f"{unit} {zone}", times(unit, zone), moments(unit, zone), True
        yield (
            f"duration {unit}",
            lambda cells, unit=unit: pd.Series(np.array(cells, f"m8[{unit}]")),
            durations(unit),
            True,
        )
    for frequency in "M", "D", "W", "Q":
        periods = list(pd.period_range("2024-01-31", periods=3, freq=frequency))
        yield f"period {frequency}", of(periods_dtype(periods)), spelled(periods), True
    for edges in [0, 18, 65, 120], [-np.inf, 0.1, 2.5, np.inf]:
        for right in True, False:
            bands = pd.cut([1], edges, right=right).dtype
            listed = spelled(list(bands.categories))
            yield f"cut {edges} {right}", of(bands), listed, True
    yield "intervals", of(bands.categories.dtype), listed, True
    for name, values in {
        "text": WORDS[::-1],
        "int32": np.array([7, 3, 5], np.int32),
        "float32": np.array(FLOATS, np.float32),
        "flags": [True, False],
        "mixed": ["a", 1, 2.5],
        "times": pd.to_datetime(MOMENTS),
    }.items():
        for ordered in True, False:
            dtype = pd.CategoricalDtype(values, ordered)
            cells = dtype.categories.tolist()
            sent = {"float32": FLOATS, "times": MOMENTS}.get(name, cells)
            yield f"category of {name} {ordered}", of(dtype), (cells, sent), True
    yield "sparse", of(pd.SparseDtype("float32", 0)), plain([0, *FLOATS]), True
    yield "sparse flags", of(pd.SparseDtype(bool)), plain([True, False]), False
    for name, values in {
        "text": plain(WORDS),
        "flags": plain([True, False]),
        "integers": plain([2**70, 3]),
        "floats": plain(FLOATS),
        "float32": (list(np.float32(FLOATS)), FLOATS),
        "mixed": plain(["a", 1, 2.5, True]),
        "days": spelled(DAYS),
        "clocks": spelled(CLOCKS),
        "times": spelled([datetime(2024, 1, 31, 9, tzinfo=CET)]),
        "decimals": spelled(AMOUNTS),
        "lists": plain(TOKENS),
        "arrays": (list(np.float32(VECTORS)), VECTORS),
        "dicts": plain([{"a": 1}, {"b": [2.5]}]),
    }.items():
        for gap in None, np.nan, pd.NA:
            yield f"objects {name} {gap}", objects(gap), values, True


def periods_dtype(periods):
    return pd.PeriodDtype(periods[0].freq)


def arrow_types():
    for name in INTEGERS:
        yield pa.type_for_alias(name), plain(extremes(name))
    for kind in pa.float32(), pa.float64():
        yield kind, plain(FLOATS)
    yield pa.bool_(), plain([True, False])
    for kind in pa.string(), pa.large_string():
        yield kind, plain(WORDS)
    for kind in pa.date32(), pa.date64():
        yield kind, spelled(DAYS)
    for kind in pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"):
        yield kind, spelled(CLOCKS)
    for unit in FRACTIONS:
        for zone in None, "Asia/Tokyo", "+01:00":
            yield pa.timestamp(unit, zone), moments(unit, zone)
        yield pa.duration(unit), durations(unit)
    for kind in pa.decimal128(20, 2), pa.decimal256(40, 2):
        yield kind, spelled(AMOUNTS)
    yield pa.list_(pa.float32(), 2), plain(VECTORS)
    yield pa.large_list(pa.string()), plain(TOKENS)
    yield pa.list_(pa.list_(pa.int8())), plain([[[1], [2, None]], [[]]])
    yield pa.dictionary(pa.int8(), pa.string()), plain(WORDS)
    yield pa.null(), plain([None])


def arrow_cases():
    for kind, values in arrow_types():
        yield str(kind), lambda cells, kind=kind: pa.array(cells, kind), values, True
    yield "string_view", lambda c: pa.array(c, pa.string_view()), plain(WORDS), True
    yield "NaN", lambda c: pa.array(np.array(c, np.float32)), plain(FLOATS), True
    yield "float16", lambda c: pa.array(np.array(c, np.float16)), plain(FLOATS), True


def pandas_on_arrow_cases():
    for kind, values in arrow_types():

        def make(cells, kind=kind):
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, kind)))

        yield str(kind), make, values, True


def polars_cases():
    def types():
        for name in INTEGERS:
            dtype = getattr(pl, name.capitalize().replace("Ui", "UI"))
            yield dtype, plain(extremes(name))
        yield pl.Int128, plain([2**100, -3])
        for dtype in pl.Float32, pl.Float64:
            yield dtype, plain(FLOATS)
        yield pl.Boolean, plain([True, False])
        for dtype in pl.String, pl.Categorical, pl.Enum(WORDS[::-1]):
            yield dtype, plain(WORDS)
        yield pl.Date, spelled(DAYS)
        yield pl.Time, spelled(CLOCKS)
        for unit in "ms", "us", "ns":
            for zone in None, "Europe/Berlin":
                yield pl.Datetime(unit, zone), moments(unit, zone)
            yield pl.Duration(unit), durations(unit)
        yield pl.Decimal(20, 2), spelled(AMOUNTS)
        yield pl.Array(pl.Float32, 2), plain(VECTORS)
        yield pl.List(pl.String), plain(TOKENS)
        yield pl.Null, plain([None])

    for dtype, values in types():
        yield str(dtype), lambda c, dtype=dtype: pl.Series(c, dtype=dtype), values, True
    yield "NaN", lambda c: pl.Series(np.array(c, np.float32)), plain(FLOATS), True


def spell_cells(column):
    if isinstance(column, pl.Series):
        is_shared = column.dtype == pl.Categorical
        cells = column if is_shared else column.to_physical()
        return [f"{column.dtype} {cell!r}" for cell in cells.to_list()]
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
        codes = getattr(column, "indices", column)
        if pa.types.is_temporal(codes.type):
            codes = codes.view(f"int{codes.type.bit_width}")
        return [f"{column.type} {cell!r}" for cell in codes.to_pylist()]
    dtype = repr(column.dtype)
    if dtype.startswith("Categorical"):
        return [f"{dtype} {code}" for code in column.cat.codes]
    # A pandas time is a subclass of Python's, with the same text.
    return [
        f"{dtype} {cell!s}" if isinstance(cell, datetime) else f"{dtype} {cell!r}"
        for cell in column.array
    ]


def hash_cells(X):
    names = X.column_names if isinstance(X, pa.Table) else X.columns
    texts = [spell_cells(X[name]) for name in names]
    hashes = [[zlib.crc32(text.encode()) / 2**30 for text in each] for each in texts]
    return np.transpose(hashes)


LIBRARIES = {
    "pandas": (pd.DataFrame, pandas_cases),
    "pandas on Arrow": (pd.DataFrame, pandas_on_arrow_cases),
    "polars": (pl.DataFrame, polars_cases),
    "Arrow": (pa.table, arrow_cases),
}


def draw_frames(library, seed):
    """Yield frames that together hold every dtype, each with its rows in JSON."""
    new_frame, find_cases = LIBRARIES[library]
    rng = np.random.default_rng(seed)
    cases = list(find_cases())
    for chosen in np.array_split(rng.permutation(len(cases)), len(cases) // 12):
        columns, sent = {}, {}
        for name, make, (cells, texts), takes_null in map(cases.__getitem__, chosen):
            has_nulls = takes_null and (seed == 0 or rng.random() < 0.5)
            picks = rng.permutation(np.arange(N_ROWS) % (len(cells) + has_nulls))
            columns[name] = make([[*cells, None][pick] for pick in picks])
            sent[name] = [[*texts, None][pick] for pick in picks]
        rows = [{name: sent[name][k] for name in sent} for k in range(N_ROWS)]
        yield new_frame(columns), json.loads(json.dumps(rows))


def models():
    step = FunctionTransformer(hash_cells)
    settings = {"calibration": None, "veto": None, "cost": 0.3}
    line = LogisticRegression()
    yield RejectOptionClassifier(make_pipeline(step, line), **settings)
    yield make_pipeline(step, RejectOptionClassifier(line, **settings))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("library", LIBRARIES)
def test_every_reply_is_that_of_decide(library, seed):
    rng = np.random.default_rng(seed)
    for frame, rows in draw_frames(library, seed):
        for model in models():
            expected = decide(model.fit(frame, np.arange(N_ROWS) % 2), frame)
            post = in_process(model)
            batches = [
                range(N_ROWS),
                rng.permutation(N_ROWS)[:7],
                *rng.choice(N_ROWS, (3, 1)),
            ]
            for batch in map(list, batches):
                status, reply = post([rows[k] for k in batch])
                assert status == 200, reply
                found = pd.DataFrame(reply)
                assert found.confidence.tolist() == pytest.approx(
                    expected.confidence[batch].tolist(), rel=1e-12
                ), list(rows[0])
                assert found.best_guess.tolist() == expected.label[batch].tolist()
                assert found.accepted.tolist() == expected.accepted[batch].tolist()


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1j, 2j]),
        pd.Series([b"a", b"b"]),
        pd.Series([{1}, {2}]),
        pd.Series(["a", None, np.nan], dtype=object),
        pd.Series(pd.to_datetime(MOMENTS).tz_localize("UTC")).dt.tz_convert(
            tz.tzstr("CET-1CEST")
        ),
        pd.Series(
            [datetime(2024, 1, 1, tzinfo=CET), datetime(2024, 1, 1)], dtype=object
        ),
        pd.Series(pd.interval_range(pd.Timestamp("2024-01-01"), periods=2)),
        pd.Series(pd.Categorical([1, 2], range(10_001))),
        pd.Series(pd.to_timedelta([1, 2], "h")).astype("category"),
        pl.Series([b"a", b"b"]),
        pl.Series([{"a": 1}, {"a": 2}]),
        pl.Series([[{"a": 1}], []]),
        pl.Series([1.0, None, np.nan]),
        pl.Series([{1}, {2}], dtype=pl.Object),
        pa.array([b"a", b"b"]),
        pa.array([{"a": 1}, {"a": 2}]),
        pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        pa.array([(1, 2, 3), (4, 5, 6)], pa.month_day_nano_interval()),
    ],
    ids=lambda column: str(getattr(column, "dtype", None) or column.type),
)
def test_a_column_that_cannot_be_rebuilt_is_named(column):
    frames = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}
    ages = np.arange(len(column))
    frame = frames.get(type(column), pa.table)({"age": ages, "odd": column})
    for model in models():
        pipeline = getattr(model, "estimator", model)
        pipeline[0].func = lambda X: np.asarray(X["age"])[:, None]
        with pytest.raises(ValueError, match="cannot rebuild the column 'odd'"):
            make_app(model.fit(frame, ages % 2))
