"""Tables as text."""


def write_table(blocks: list[list[list[str]]], n_titles: int = 1) -> str:
    """Align rows of cells, with a gap between blocks. The first cells are titles."""
    rows = (row for block in blocks for row in block)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def write(row: list[str]) -> str:
        titles = map(str.ljust, row[:n_titles], widths)
        return "  ".join([*titles, *map(str.rjust, row[n_titles:], widths[n_titles:])])

    return "\n\n".join("\n".join(map(write, block)) for block in blocks)
