"""ZeroGPU's refusals, which `spaces` raises as `gr.Error`, as errors of our own in plain text."""

import html
import re

import gradio as gr

from pipelines import GenerationError, InputError, TriptychError

LINK = re.compile(r'<a [^>]*href="(?P<address>[^"]*)"[^>]*>(?P<text>.*?)</a>')
TITLE_OF_TOO_LONG = "ZeroGPU illegal duration"
TITLES_OF_NOT_NOW = (
    "ZeroGPU quota exceeded",
    "ZeroGPU pending credits exceeded",
    "ZeroGPU queue timeout",
)


class NoGpuError(GenerationError):
    """The visitor's quota is used up, or no GPU came free. The same run may succeed later."""


def as_triptych_error(error: gr.Error) -> TriptychError:
    """Return the error that says the same, with a type that tells whose fault it is."""
    # A message may be HTML whose `str()` is Markdown. Joining it gives the HTML as a plain string.
    markup = "".join(error.message)
    text = html.unescape(LINK.sub(r"\g<text> (\g<address>)", markup))
    if error.title == TITLE_OF_TOO_LONG:
        return InputError(text)
    if error.title in TITLES_OF_NOT_NOW or text.startswith("No GPU was available"):
        return NoGpuError(text)
    return GenerationError(text)
