"""From Markdown, HTML or hard-wrapped text to plain lines, each of which ends a sentence."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from pipelines.speech.reading.rule import FUNCTION_WORDS

MAX_HEADING_LENGTH = 45  # characters; a longer line was more likely wrapped
MAX_ITEM_WORDS = 3  # in a list that has no bullets
MAX_NESTING = 200  # of lists and quotations; the parser skips what lies deeper

# An indented paragraph is no code, and fenced code and HTML are removed beforehand.
MARKDOWN = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING}).enable(
    ["table", "strikethrough"]
)
MARKDOWN.disable(["code", "fence", "inline"])
# What is inside a block has its own parser, because each unclosed bracket is scanned to this depth.
INLINE_MARKDOWN = MarkdownIt("commonmark", {"html": False, "maxNesting": 8}).enable("strikethrough")
ATTRIBUTES = r"""(?:\s+[\w-]+=(?:"[^"<]*"|'[^'<]*'|[^\s<>"']+))*\s*/?"""
BLOCK_TAGS = (
    "p|div|h[1-6]|ul|ol|li|table|tr|blockquote|hr|section|article|html|head|body|title|pre|details"
    "|summary|answer|response"  # some language models put their reply into the last two
)
INLINE_TAGS = "a|b|i|u|s|em|span|code|font|small|mark|sub|sup|img|speak|emphasis|prosody|break"
ORNAMENT = re.compile(r"(?m)~{3,}|^(?:`{3,}|\+{3,})[ \t]*$")  # as between two scenes
HIDDEN_HTML = re.compile(
    r"(?is)<!--(?:(?!<!--).){0,2000}?-->|<!doctype[^<>]*>"
    r"|<(script|style)\b(?:(?!<\1\b).){0,9000}?</\1>"
)
# [[Page]] or [[Page|label]], but not the index x[[1]], the test [[ a || b ]] or a link [[1]](url).
WIKI_LINK = re.compile(
    r"(?<![A-Za-z])\[\[(?!\s|\d+\])(?:(?P<page>[^\[\]|\n]++)\|)?(?P<label>[^\[\]|\n]++)\]\](?!\()"
)


class Line(NamedTuple):
    """A paragraph, a heading, an item of a list or a row of a table, with single spaces."""

    text: str
    starts_paragraph: bool


def plain_lines(text: str, left_out: list[str], keep_strong: bool = False) -> list[Line]:
    """Return a text's lines without markup. Links' addresses and comments go into `left_out`.

    `keep_strong` keeps the tag <strong>, with which Fun-CosyVoice3 stresses a word.
    """
    environment: dict[str, Any] = {}
    text = ORNAMENT.sub("\n\n", text)
    left_out += [link["page"] for link in WIKI_LINK.finditer(text) if link["page"]]
    text = WIKI_LINK.sub(r"\g<label>", text)
    tokens = MARKDOWN.parse(_remove_html(text, left_out, keep_strong), environment)
    left_out += [link["href"] for link in environment.get("references", {}).values()]

    lines: list[Line] = []
    prefix = ""  # an item's number, or the earlier cells of a row
    starts_paragraph = True
    for token in tokens:
        starts_paragraph |= token.level == 0
        if token.type == "list_item_open" and token.info:
            prefix = f"{token.info}{'.' if len(token.info) > 2 else ','} "
        if token.type != "inline":
            continue
        (inline,) = INLINE_MARKDOWN.parseInline(token.content, environment)
        for line in _unwrap(prefix + _plain_text(inline, left_out)):
            lines.append(Line(line, starts_paragraph))
            starts_paragraph = False
        prefix = ""
    return lines


def _remove_html(text: str, left_out: list[str], keep_strong: bool) -> str:
    left_out += [match[0] for match in HIDDEN_HTML.finditer(text)]
    left_out += re.findall(r"""(?i)<(?:a|img)\s[^<>]*?(?:href|src)=["']?([^\s"'<>]+)""", text)
    inline_tags = INLINE_TAGS if keep_strong else f"{INLINE_TAGS}|strong"
    text = HIDDEN_HTML.sub(" ", text)
    text = re.sub(rf"(?i)</?(?:{BLOCK_TAGS}){ATTRIBUTES}>", "\n\n", text)
    text = re.sub(rf"(?i)</?(?:br|td|th){ATTRIBUTES}>\n?", "  \n", text)
    text = re.sub(rf"(?i)</?(?:{inline_tags}){ATTRIBUTES}>", "", text)
    text = re.sub(r"(?m)^([^\S\n]*[-*+] )\[[ xX]\] ", r"\1", text)  # a check box
    return re.sub(r"(?m)^([^\S\n]*)>(?== ?\d| ?\d)", r"\1\\>", text)  # "> 5" is no quotation


def _plain_text(inline: Token, left_out: list[str]) -> str:
    """Return a block's text with its line breaks, and put its links' addresses into `left_out`."""
    parts = []
    for token in inline.children or []:
        address = token.attrGet("href") or token.attrGet("src")
        if address and token.markup != "autolink":
            left_out.append(str(address))
        parts.append({"softbreak": "\n", "hardbreak": "\n"}.get(token.type, token.content))
    return "".join(parts)


def _unwrap(block: str) -> Iterator[str]:
    """Join the lines that were only wrapped, and keep a heading or a list's item apart."""
    lines = [" ".join(line.split()) for line in block.split("\n") if line.strip()]
    is_list = len(lines) > 2 and all(len(line.split()) <= MAX_ITEM_WORDS for line in lines)
    joined = lines[:1]
    for line, next_line in pairwise(lines):
        runs_on = line.endswith((",", ";")) or line.split()[-1] in FUNCTION_WORDS
        is_heading = len(line) <= MAX_HEADING_LENGTH and not next_line[0].islower()
        if (is_heading or is_list) and not runs_on:
            yield " ".join(joined)
            joined = []
        joined.append(next_line)
    if joined:
        yield " ".join(joined)
