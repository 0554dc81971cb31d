"""Comparing a knob's values before they are checked, whether typed, from a link or from JSON."""

MAX_PARTS = 100  # to compare with a default, which has fewer


def is_unset(value: object, default: object) -> bool:
    """Whether a value asks for nothing. Stored recipes spell out knobs that their model lacks."""
    is_number = isinstance(value, int | float)
    if not value and not (is_number and default):  # 0 and False can differ from the default
        return True
    return not _comparable_parts(value) or is_same_value(value, default)


def is_same_value(first: object, second: object) -> bool:
    """Whether two unchecked values of a knob say the same, such as "0.4, 1" and (0.4, 1.0)."""
    return _comparable_parts(first) == _comparable_parts(second)


def _comparable_parts(value: object) -> list[object]:
    """Return a value in one form, whether it was typed, or came from a link or from JSON."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return [value]
    items = value if isinstance(value, list | tuple) else str(value).split(",", MAX_PARTS)
    parts: list[object] = []
    for text in filter(None, (str(item).strip().lower() for item in items[: MAX_PARTS + 1])):
        try:
            parts.append(float(text))
        except ValueError:
            parts.append(text)
    return parts
