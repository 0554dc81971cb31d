"""Finding methods, among ours and the host's plug-ins."""

from pipelines.methods import plugins
from pipelines.methods.declared import METHODS
from pipelines.methods.method import Method, Role


def all_methods() -> tuple[Method, ...]:
    """Return every method: ours, and then the plug-ins' in the order of their declaration."""
    plugins.load_from_environment()
    return tuple(METHODS.values())


def methods_of(role: Role, kind: str) -> list[Method]:
    """Return the cuts, the guidance rules or the solvers that serve one kind of recipe."""
    return [each for each in all_methods() if each.role == role and kind in each.kinds]


def method_named(role: Role, name: str) -> Method:
    """Return the method that a checked recipe names."""
    return next(each for each in all_methods() if (each.role, each.name) == (role, name))
