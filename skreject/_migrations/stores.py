"""Reading the purchase stores of version 0.1."""

import sqlite3
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from skreject._utils.tables import one_spelling
from skreject.purchases._database import TABLES, Database

#: The tables that each format added.
_ADDED = {2: ["fees", "facts"]}


def upgrade(db: Database) -> None:
    """Migrate in one transaction, so that a crash leaves the old file whole.

    A file that cannot be written is still read, with empty tables beside it.
    """
    try:
        with db.transaction():
            db.create(_lacking(db))
    except sqlite3.OperationalError:
        for table in _lacking(db):
            db.run(f"CREATE TEMP TABLE {table} {TABLES[table]}")
        db.run("PRAGMA query_only = ON")


def _lacking(db: Database) -> list[str]:
    version = db.read_version()
    return [
        name for added, names in _ADDED.items() if added > version for name in names
    ]


def other_spellings(id_: Any) -> list[Any]:
    """Return the ways in which version 0.1 may have stored an id that is a time.

    A file cannot show which of its ids were times, so no migration can respell them.
    """
    if not isinstance(id_, date | timedelta | np.datetime64 | np.timedelta64):
        return []
    same = one_spelling(id_)
    kind = "m8[ns]" if isinstance(same, timedelta | np.timedelta64) else "M8[ns]"
    midnight = isinstance(same, datetime) and same.time() == datetime.min.time()
    day = [same.date()] if midnight else []
    return [id_, int(np.array(same, kind).astype(np.int64)), *day]
