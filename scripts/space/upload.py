"""Creating a Space on the Hub, and uploading its folder."""

from http import HTTPStatus
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError

from pipelines import InputError

ZERO_GPU = "zero-a10g"  # the Hub's name for it, whichever cards it has
# What an earlier upload had in these, and this one lacks, is removed. The host's own files stay.
OWN_FOLDERS = ["assets/*", "components/*", "demo/*", "docs/*", "pipelines/*"]
ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Log in again, with `hf auth login`.",
    HTTPStatus.PAYMENT_REQUIRED: (
        "A free account may have two Spaces, only on ZeroGPU, once it is 30 days old and its "
        "email is verified."
    ),
    HTTPStatus.FORBIDDEN: "Check the name before the slash, and that your token may write.",
}


def require_login() -> None:
    """Refuse now if there is no token, and not after the files have been gathered."""
    if not get_token():
        raise InputError("Log in to the Hub first, with `hf auth login`, or set HF_TOKEN.")


def upload_space(folder: Path, name: str, hardware: str, private: bool) -> str:
    """Upload the folder, and return the Space's address. An existing Space keeps its hardware."""
    api = HfApi()
    try:
        space = api.create_repo(
            name,
            repo_type="space",
            space_sdk="gradio",
            space_hardware=hardware,  # type: ignore[arg-type]  # it takes the name too
            private=private or None,
            exist_ok=True,
        )
        api.upload_folder(
            repo_id=space.repo_id,
            repo_type="space",
            folder_path=folder,
            delete_patterns=OWN_FOLDERS,
            commit_message="Upload Triptych",
        )
    except HfHubHTTPError as error:
        status = error.response.status_code
        reason = error.server_message or error.response.reason_phrase
        advice = ADVICE.get(status, "")
        raise InputError(f"The Hub refused {name} with {status}: {reason}\n{advice}") from None
    except Exception as error:  # from the library, its HTTP client, or Xet, with no common base
        raise InputError(f"Cannot upload {name}: {error}") from None
    return str(space)
