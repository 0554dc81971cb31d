"""The caption cleaning that LlamaGen's text-conditioned checkpoints were trained with.

The rules and their order follow `clean_caption` in LlamaGen's language/t5.py, which comes from
PixArt-alpha and before that from DeepFloyd IF. The weights expect captions in that form.

This version differs from upstream's in these ways:

- A whole http or https address is removed. Upstream leaves its query, and parts of it wherever the
  domain is not one of eight. A bare "www:" is not treated as an address.
- A domain must end its word, so "red.coat" is no address. So must an extension that stands alone,
  so "epsilon" survives.
- Regular expressions remove HTML tags and decode entities, in place of BeautifulSoup. So the text
  inside a script stays, and a caption that ends in "r&b" gets a space there, as it would elsewhere.
- A time at the very end, such as "3:45 ", stays. Upstream takes it for an article number.
- Some neighbouring rules are merged into one pattern, and so apply in one pass, not one by one.

Every pattern takes time in proportion to the text. Some end in a group that matches whatever the
rest has just scanned in vain, and is put back as it was, so that the scan is not started again.
"""

import html
import re
from collections.abc import Callable, Sequence
from html.entities import html5
from urllib.parse import unquote_plus

import ftfy

from pipelines.core.unicode_forms import to_form

DOMAINS = "com|co|ru|net|org|edu|gov|it"
EXTENSIONS = "png|jpg|jpeg|bmp|webp|eps|pdf|apk|mp4"
DASHES = (
    "\\-\u058a\u05be\u1400\u1806\u2010-\u2015\u2e17\u2e1a\u2e3a\u2e3b\u2e40\u301c\u3030\u30a0"
    "\ufe31\ufe32\ufe58\ufe63\uff0d"
)
MAX_JOINERS = 3  # with more hyphens and underscores, a caption is taken for a file's name

WEB_ADDRESS = rf"https?:/{{1,3}}\S+|[\w.-]+[.](?:{DOMAINS})\b[\w/-]*(?!@)"
DECIMAL = r"\d+(?:\.\d*)?"

Rule = tuple[str, str | Callable[[re.Match[str]], str]]  # a pattern, and its replacement


def _decode_entity(match: re.Match[str]) -> str:
    """Decode as BeautifulSoup does: only a whole name counts, and an unknown one loses its ";"."""
    name = match[1]
    return html5.get(f"{name};", f"&{name}") if name else html.unescape(match[0])


# They apply in order.
MARKUP_RULES: Sequence[Rule] = (
    ("<person>", "person"),
    (rf"\b(?:{WEB_ADDRESS}|((?:(?!\bhttps?:/)[\w.-])+))", r"\1"),
    (r"(?s)</?[a-z!][^>]*>|(</?[a-z!].*)", r"\1"),  # HTML tags
    (r"&(?:([a-z][a-z0-9.-]*)|#[0-9]{1,8}(?![0-9a-f])|#x[0-9a-f]+);?", _decode_entity),
    (r"@\w+", ""),  # user names
    ("[\u31c0-\u9fff]+", ""),  # Chinese characters, and the blocks next to them
    (f"[{DASHES}]+", "-"),
    ("[`\u00b4«»“”¨]", '"'),
    ("[\u2018\u2019]", "'"),
    (r"&quot;?|&amp", ""),
    (r"\d{1,3}(?:\.\d{1,3}){3}|\\n", " "),  # IP addresses, and a backslash followed by n
    (r"#\d{1,3}\b|#\d{5,}\b|\b\d{6,}\b", ""),  # item numbers
    (rf"(?<!\S)\S+\.(?:{EXTENSIONS})", ""),  # file names
    (r"[\"']{2,}", '"'),
    (r"\.{2,}|[#®•©™&@·º½¾¿¡§~()\[\]{}|\\/*]+", " "),  # ellipses and decorative marks
    (r"(?<!\s)\s+\.\s+", " "),
)
WORD_RULES = (
    (r"\b(?:[a-z]{1,3}\d{3,15}|[a-z]+\d+[a-z]+|\d+[a-z]+\d+)\b", ""),  # product codes
    (r"(?:worldwide\s+)?(?:free\s+)?shipping|(?:free\s)?download(?:\sfree)?", ""),  # shop phrases
    (r"\bclick\s(?:for|on)\s\w+|\bpage\s+\d+\b", ""),  # web page phrases
    (rf"\b(?:{EXTENSIONS})(?:\simages?)?\b", ""),  # such as "png image"
    (r"\b\d*[a-z]+\d+[a-z]+\d[a-z\d]*\b", " "),  # hashes
    (rf"\b{DECIMAL}[x\u0445\u00d7]{DECIMAL}\b", ""),  # dimensions, such as 1920x1080
    (r"\b\s+:\s+", ": "),
    (r"(\D[,.])\b", r"\1 "),  # a space after each comma and full stop, except in numbers
    (r"\s+", " "),
    (r"^[\"'](.+)[\"']$", r"\1"),  # quotation marks around everything
    (r"^['_,\-:;]|['_,\-:+]$", ""),  # a stray mark at either end
    (r"^\.\S+$", ""),  # nothing left but an extension
)


def clean_caption(caption: str) -> str:
    """Return a caption in lower case, without addresses, markup, codes and shop phrases."""
    return _clean_once(_clean_once(caption))  # training ran it twice, and once is not the same


def _clean_once(text: str) -> str:
    text = unquote_plus(text).strip().lower()
    text = _apply_rules(MARKUP_RULES, text)
    if len(re.findall("[-_]", text)) > MAX_JOINERS:
        text = re.sub("[-_]", " ", text)
    # No plain ampersand is left. ftfy would go over the text again for each level of a wide one.
    text = ftfy.fix_text(text, unescape_html=False, normalization=None)
    text = html.unescape(html.unescape(to_form("NFC", text))).strip()
    return _apply_rules(WORD_RULES, text).strip()


def _apply_rules(rules: Sequence[Rule], text: str) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text
