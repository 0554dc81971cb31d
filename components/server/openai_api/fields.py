"""What the requests for speech and for pictures share: their fields, their model, their reply."""

import json
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from components.server.arguments import Endpoint
from pipelines import InputError
from pipelines.catalog import hub
from pipelines.core.entry import ModelEntry, find_entry
from pipelines.core.validation import quote

# A model's name that starts like this is one of OpenAI's, and stands for our default.
OPENAI_MODELS = ("tts-", "dall-e", "gpt-", "chatgpt-")
EVENT_STREAM = "text/event-stream"

Chunks = Generator[bytes, None, None]  # of a reply's body; an empty one means "still working"


class UnknownModelError(InputError):
    """A request names a model that this route does not offer."""


class OpenAIFields(BaseModel):
    """The fields that OpenAI defines for a request. Any other is taken as one of our knobs."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    model: str = ""
    user: Any = None  # it changes nothing here

    @classmethod
    def parse(cls, body: dict[str, Any]) -> Self:
        """Check a request's JSON, in which null stands for a default."""
        try:
            return cls.model_validate(
                {key: value for key, value in body.items() if value is not None}
            )
        except ValidationError as failure:
            error = failure.errors()[0]
            key = error["loc"][0] if error["loc"] else "The request"
            if error["type"] == "missing":
                raise InputError(f"{key} is missing.") from None
            reason = error["msg"].removeprefix("Input ")
            raise InputError(f"{key} {reason}, not {quote(error['input'])}.") from None

    @property
    def knobs(self) -> dict[str, Any]:
        """The fields that are not OpenAI's."""
        return dict(self.model_extra or {})


@dataclass(frozen=True)
class Reply:
    """The answer to a request that has been checked. Its run starts when `chunks` is read."""

    media_type: str
    chunks: Chunks
    is_streamed: bool = False  # if not, it is sent once it is whole
    headers: dict[str, str] = field(default_factory=dict)  # `chunks` may add to them till then


def choose_model(endpoints: Sequence[Endpoint], name: str) -> tuple[Endpoint, ModelEntry]:
    """Return the named model, or for one of OpenAI's names the first endpoint's default."""
    if not endpoints:
        raise UnknownModelError("This server offers no model for this route.")
    entries = [entry for endpoint in endpoints for entry in endpoint.entries]
    try:
        entry = find_entry(entries, name, kind=None)
    except InputError:
        if name and not name.lower().removeprefix("openai/").startswith(OPENAI_MODELS):
            ready = [each.name for each in entries if not hub.missing_files(each.files.values())]
            raise UnknownModelError(
                f"Unknown model {name!r:.80} for this route. These are ready for it: "
                f"{', '.join(ready) or 'none'}. /v1/models lists all that are on offer."
            ) from None
        entry = endpoints[0].default_entry
    return next(endpoint for endpoint in endpoints if endpoint.kind == entry.kind), entry


def server_sent_event(fields: dict[str, Any], is_named: bool = False) -> bytes:
    """Return one event of a stream. A named one repeats its type on a line before its data."""
    name = f"event: {fields['type']}\n" if is_named else ""
    return f"{name}data: {json.dumps(fields)}\n\n".encode()
