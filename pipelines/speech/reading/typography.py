"""Giving each sign one form, whichever keyboard, editor or web page it came from."""

import re
import unicodedata

from pipelines.core.unicode_forms import to_form

# Unicode's compatibility form would lose what these mean: 10⁶ is not 106.
KEPT_SIGNS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ™℠№"
REPLACEMENTS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2212", "-")
    | dict.fromkeys("\u2044\u2215", "/")
    | {"\u02da": "°", "\u2028": "\n", "\u2029": "\n\n", "\f": "\n\n", "\v": "\n", "\x85": "\n"}
)
SUBSTITUTIONS = (
    (r"(?<=\w)[\u00b4`](?=(?i:s|t|d|m|re|ve|ll|clock)\b)|(?<=\w)\u00b4(?=\w)", "'"),
    (r"(?<=\d) ?[\u00ba°] ?(?=[CF]\b)|(?<=\d)\u00ba", "°"),
    (r"(?<=\d)(?=[¼½¾\u2150-\u215e])", " "),  # or 1½ would become 11/2
    (r"(?<=\w)\u2013(?=[\w$€£])|(?<=[%.°])\u2013(?=[\w$€£])", "-"),  # a range
    (r"(?<=[\dm]) \u2013 (?=[\d$€£])", " - "),
    (r"(?<![\w\u2013])\u2013(?=\.?\d)", "-"),  # a minus sign
    (r"(?<=\d{4})\u2014(?=\d{4})", "-"),
    (r"(?<=\d)\*(?=\d)", " * "),  # or Markdown would take 2*3*4 for emphasis
    (r"(?m)^[^\S\n]*[•◦▪‣●■]\s*", "- "),
    (r"(?<![^\s])-{2,3}(?=[^\S\n]+\w)|(?<=[^\W\d])-{2,3}(?=\w)", "\u2014"),
)


def normalise_typography(text: str) -> str:
    """Return English text with plain quotes, dashes, digits and spaces, and nothing invisible."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    for pattern, replacement in SUBSTITUTIONS:
        text = re.sub(pattern, replacement, text)
    text = re.sub(
        f"[^{KEPT_SIGNS}]+",
        lambda match: to_form("NFKC", match[0].translate(REPLACEMENTS)),
        text,
    )
    text = re.sub(r"[^\D0-9]", lambda match: str(unicodedata.digit(match[0])), text)
    return text.translate(REPLACEMENTS)
