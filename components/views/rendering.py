"""Filling the views' templates, and collecting their styles and scripts for the page."""

import base64
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from components.files import file_address
from components.live.session import View
from pipelines.files.sound import SOUND_FORMATS

FOLDER = Path(__file__).parent
FIRST_SCRIPT = "bridge.js"  # it defines what the others use
FOOTER_STYLE = FOLDER / "footer.css"  # the footer lies outside what Gradio lets a sheet reach


def render(template: str, macro: str, **arguments: Any) -> str:
    """Call one macro of a template, such as `render("flow", "detail", ...)`."""
    module = _TEMPLATES.get_template(f"{template}.html").module
    return str(getattr(module, macro)(**arguments)).strip()


def template_view(template: str, macro: str, /, is_slow: bool = False, **arguments: Any) -> View:
    """Return a view that depends on nothing but one macro's arguments."""
    return View(
        (template, macro, arguments), partial(render, template, macro, **arguments), is_slow
    )


def data_address(image: Image.Image, lossless: bool = False) -> str:
    """Return an address that holds a small picture itself, so that showing it takes no request."""
    buffer = BytesIO()
    if lossless:
        image.save(buffer, "PNG", compress_level=1)
    else:
        image.save(buffer, "JPEG", quality=90, subsampling=0)
    media_type = "image/png" if lossless else "image/jpeg"
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def format_percent(share: float) -> str:
    """Write a probability for people: "38%", "0.4%" or "<0.1%"."""
    if share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if share < 0.0095 or 0.99 < share < 0.9995 else f"{share:.0%}"


def format_number(value: object) -> str:
    """Write a knob's value with no needless decimals."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def style_sheets() -> list[Path]:
    """Return the views' style sheets, for Gradio to apply within the page."""
    return sorted(path for path in FOLDER.glob("*.css") if path != FOOTER_STYLE)


def head_tags() -> str:
    """Return the views' scripts and the footer's style, for the page's head."""
    paths = sorted(FOLDER.glob("*.js"), key=lambda path: (path.name != FIRST_SCRIPT, path.name))
    scripts = "".join(f"<script>{path.read_text('utf-8')}</script>" for path in paths)
    return f"{scripts}<style>{FOOTER_STYLE.read_text('utf-8')}</style>"


_TEMPLATES = Environment(
    loader=FileSystemLoader(FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["SOUND_SUFFIXES"] = tuple(SOUND_FORMATS)
_TEMPLATES.filters |= {
    "address": file_address,
    "data_address": data_address,
    "percent": format_percent,
    "number": format_number,
}
