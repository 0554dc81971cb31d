"""Sending the host's plug-ins to Ray's workers, which may have neither their files nor a notebook.

Each method is pickled by value, with all that it uses from the host's own modules. Libraries go by
name. A method that cannot make the trip fails the runs that use it, and no others.
"""

import os
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import _lru_cache_wrapper, lru_cache
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import Any

from ray import cloudpickle

from pipelines.core.errors import GenerationError
from pipelines.methods import plugins
from pipelines.methods.declared import METHODS
from pipelines.methods.method import Method
from pipelines.methods.registry import all_methods

LIBRARIES = Path(sysconfig.get_path("purelib"))
OWN_PACKAGES = ("assets", "components", "pipelines")  # a plug-in may lie beside them, in a checkout


@dataclass(frozen=True)
class PackedMethod:
    """A plug-in's method on its way to a worker."""

    declaration: Method  # with a function that only raises an error
    function: bytes  # the real one, pickled; empty if it cannot be


def pack_plugins() -> list[PackedMethod]:
    """Return every plug-in's method that this process has declared."""
    packed = []
    for method in all_methods():
        if method.is_built_in:
            continue
        try:
            packed.append(PackedMethod(_failing(method, None), _pickle_by_value(method)))
        except Exception as error:  # the objects of a user's file may raise anything
            packed.append(PackedMethod(_failing(method, error), b""))
    return packed


def unpack_plugins(packed: list[PackedMethod]) -> None:
    """Declare the host's methods in a worker."""
    os.environ.pop(plugins.VARIABLE, None)  # its files are the host's, and may have changed since
    plugins.load_from_environment()  # now, so that no installed plug-in replaces the host's later
    for each in packed:
        method = each.declaration
        if each.function:
            try:
                method = replace(method, function=cloudpickle.loads(each.function))
            except Exception as error:  # such as a library that this machine lacks
                method = _failing(method, error)
        METHODS[method.name] = method


def _failing(method: Method, cause: Exception | None) -> Method:
    """Return a method with the same name and knobs, which fails any run that calls it."""
    message = f"The {method} cannot be sent to Ray's workers."
    advice = f"{type(cause).__name__}: {cause!s:.300}"

    def fail(*arguments: Any, **knobs: Any) -> None:
        raise GenerationError(message, host_advice=advice)

    fail.__name__ = method.name
    return replace(method, function=fail)


def _pickle_by_value(method: Method) -> bytes:
    for module in _modules_of_host(method):
        cloudpickle.register_pickle_by_value(module)
    file = BytesIO()
    _Pickler(file).dump(method.function)
    return file.getvalue()


def _modules_of_host(method: Method) -> list[ModuleType]:
    """Return the method's own module or package, and those beside its file, unless installed."""
    if method.file.is_relative_to(LIBRARIES):
        return []
    own_name = method.module.partition(".")[0]
    modules = []
    for name, module in list(sys.modules.items()):
        if "." in name or name in OWN_PACKAGES:
            continue
        beside = (method.file.parent / f"{name}.py", method.file.parent / name / "__init__.py")
        if name == own_name or Path(getattr(module, "__file__", None) or "") in beside:
            modules.append(module)
    return modules


class _Pickler(cloudpickle.Pickler):
    """cloudpickle would send a helper that has `functools.cache` by its name alone."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, _lru_cache_wrapper):
            package = value.__module__.partition(".")[0]
            if package in cloudpickle.list_registry_pickle_by_value():
                return _with_cache, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _with_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return lru_cache(**parameters)(function)
