"""Tables and their notes, as text and for a notebook."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple, Self

# The two classes keep a notebook from reading dollar signs as mathematics.
_FRAME = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'
_TITLE_STYLE = "text-align:left;overflow-wrap:anywhere;min-width:9em;max-width:24em"
_FIGURE_STYLE = "text-align:right;white-space:nowrap"
_BLOCK_STYLE = "border-top:1px solid #8888"
_NOTE_STYLE = "white-space:pre-line;overflow-wrap:anywhere"


class Table(NamedTuple):
    """Rows of cells, in blocks. The first cells of a row are its titles."""

    header: list[str]
    blocks: list[list[list[str]]]
    n_titles: int = 1

    def __str__(self) -> str:
        first, *others = self.blocks
        blocks = [[self.header, *first], *others]
        rows = (row for block in blocks for row in block)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

        def write(row: list[str]) -> str:
            titles = map(str.ljust, row[: self.n_titles], widths)
            figures = map(str.rjust, row[self.n_titles :], widths[self.n_titles :])
            return "  ".join([*titles, *figures])

        return "\n\n".join("\n".join(map(write, block)) for block in blocks)

    def as_html(self) -> str:
        def write(row: list[str], tag: str) -> str:
            cells = []
            for place, cell in enumerate(row):
                style = _TITLE_STYLE if place < self.n_titles else _FIGURE_STYLE
                style += ";padding:.25em .6em"
                cells.append(f'<{tag} style="{style}">{escape(cell)}</{tag}>')
            return f"<tr>{''.join(cells)}</tr>"

        parts = [f"<thead>{write(self.header, 'th')}</thead>"]
        for block in self.blocks:
            rows = "".join(write(row, "td") for row in block)
            parts.append(f'<tbody style="{_BLOCK_STYLE}">{rows}</tbody>')
        return f'<table style="border-collapse:collapse">{"".join(parts)}</table>'


class Sheet(str):
    """The text of some tables and notes, which a notebook shows as real tables."""

    _parts: Sequence[Table | str]

    def __new__(cls, parts: Sequence[Table | str]) -> Self:
        sheet = super().__new__(cls, "\n\n".join(map(str, parts)))
        sheet._parts = parts
        return sheet

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """It is stored and copied as plain text."""
        return str, (str(self),)

    def _repr_html_(self) -> str:
        return write_html(self._parts)


def write_html(parts: Sequence[Table | str]) -> str:
    """Return tables and notes as a piece of a page, in which all names stay text."""
    pieces = []
    for part in parts:
        if isinstance(part, Table):
            pieces.append(part.as_html())
        else:
            pieces.append(f'<p style="{_NOTE_STYLE}">{escape(part)}</p>')
    return _FRAME.format("".join(pieces))
