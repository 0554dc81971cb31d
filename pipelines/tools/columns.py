"""Tables in plain text, for a terminal."""


def align_columns(rows: list[list[str]]) -> list[str]:
    """Return a line for each row, with the columns lined up."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
