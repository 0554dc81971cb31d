"""What the host chose for a server. It imports no Gradio, so a wrong option is refused quickly."""

import math
import os
from dataclasses import dataclass

from components.live.loopback import is_loopback
from components.tabs.demo import WHOLE_PAGE, Demo

DEFAULT_QUEUE_SIZE = 64
PUBLIC_MAX_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """The options of `triptych serve`, already checked."""

    # Without a host or a port, Gradio takes the platform's, or else 127.0.0.1 and 7860.
    host: str | None = None
    port: int | None = None
    share: bool = False
    login: tuple[str, str] | None = None  # the user and the password
    open_browser: bool = False
    models: tuple[str, ...] = ()  # the catalog's names of the models and LoRAs that the host named
    queue_size: int = DEFAULT_QUEUE_SIZE
    max_seconds: float | None = None  # 0 is no limit, and None limits only the public
    demo: Demo = WHOLE_PAGE

    @property
    def is_public(self) -> bool:
        """Whether people at other machines can reach it: on a Space, by a tunnel or by its host."""
        host = self.host or os.environ.get("GRADIO_SERVER_NAME", "localhost")
        return self.share or bool(os.environ.get("SPACE_ID")) or not is_loopback(host)

    def time_limit(self, is_public: bool) -> float:
        """Return the seconds that one request may take, from the public or from this machine."""
        if self.max_seconds is None and is_public:
            return PUBLIC_MAX_SECONDS
        return self.max_seconds or math.inf
