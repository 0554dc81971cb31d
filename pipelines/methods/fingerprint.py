"""A short hash of a method's source, by which a recipe tells that the method has changed."""

import ast
import hashlib
import inspect
import marshal
from collections.abc import Callable
from typing import Any

DIGITS = 8
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def fingerprint(function: Callable[..., Any]) -> str:
    """Hash a function with the helpers and constants that it uses from its own file.

    Comments, layout, the file's place and its other methods do not count.
    """
    function = inspect.unwrap(function)
    try:
        lines, _ = inspect.findsource(function)
        content = _source_behind(function.__qualname__.split(".")[0], "".join(lines)).encode()
    except (OSError, SyntaxError):  # it was typed at a prompt, or in a notebook with magics
        content = marshal.dumps((function.__code__.co_code, function.__code__.co_consts), 0)
    return hashlib.sha256(content).hexdigest()[:DIGITS]


def _source_behind(name: str, file_text: str) -> str:
    """Return the top-level statements that set a name, or any name that those use."""
    statements = ast.parse(file_text).body
    own_names = {each for statement in statements for each in _defined(statement)}
    set_by = {each: _defined(each) | (_touched(each) & own_names) for each in statements}
    names = {name}
    found: set[ast.stmt] = set()
    while new := {each for each in statements if set_by[each] & names} - found:
        found |= new
        for statement in new:
            names |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return "\n".join(ast.unparse(each) for each in statements if each in found)


def _defined(node: ast.AST) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    return set().union(*map(_defined, ast.iter_child_nodes(node)))


def _touched(node: ast.AST) -> set[str]:
    """Return the names that a statement may change in place, as in `a[0] = 1` or `a.add(1)`."""
    if isinstance(node, DEFINITIONS):
        return set()
    target = node.func if isinstance(node, ast.Call) else node
    is_changed = isinstance(node, ast.Call) or isinstance(getattr(node, "ctx", None), ast.Store)
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    names = {target.id} if is_changed and isinstance(target, ast.Name) else set()
    return names.union(*map(_touched, ast.iter_child_nodes(node)))
