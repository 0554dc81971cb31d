"""`triptych models`."""

from pipelines.catalog import hub, registry
from pipelines.core.entry import ModelEntry, format_bytes


def list_models() -> None:
    """List the models, with what each would download and its licence."""
    _print_row("NAME", "KIND", "DOWNLOAD", "LICENCE")
    for entry in registry.models():
        _print_row(entry.name, entry.kind, _describe_download(entry), entry.licence)


def _print_row(name: str, kind: str, download: str, licence: str) -> None:
    print(f"{name:22}{kind:8}{download:12}{licence}")


def _describe_download(entry: ModelEntry) -> str:
    missing = hub.missing_files(entry.files.values())
    if missing:
        return format_bytes(sum(file.size for file in missing))
    return "built in" if entry.built_in else "downloaded"
