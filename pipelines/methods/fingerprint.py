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
    """Return the top-level statements that define a name, or any name that those use."""
    statements = ast.parse(file_text).body
    names = {name}
    found: list[ast.stmt] = []
    while new := [each for each in statements if each not in found and _defines(each) & names]:
        found += new
        for statement in new:
            names |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return "\n".join(ast.unparse(each) for each in statements if each in found)


def _defines(statement: ast.AST) -> set[str]:
    if isinstance(statement, DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Name) and isinstance(statement.ctx, ast.Store):
        return {statement.id}
    return set().union(*map(_defines, ast.iter_child_nodes(statement)))
