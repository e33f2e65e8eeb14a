"""A name for the code that a function or class runs, so that results can be keyed by it."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from doe_dask.digest import digest

_PACKAGE = Path(__file__).parent

Definition = tuple[str, str]  # a module, and a name at its top level


def _file(module: str) -> Path | None:
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    found = (file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file())
    return next(found, None) if module.partition(".")[0] == _PACKAGE.name else None


def _bound_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]


@cache
def _statements(module: str) -> dict[str, list[ast.stmt]]:
    """The module's top-level statements, by the name that each binds."""
    file, found = _file(module), dict[str, list[ast.stmt]]()
    for statement in ast.parse(file.read_bytes()).body if file else ():
        for name in _bound_names(statement):
            found.setdefault(name, []).append(statement)
    return found


def _uses(module: str, statement: ast.stmt) -> Iterator[Definition]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and node.id in _statements(module):
            yield module, node.id
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                yield node.module, alias.name
                inner = f"{node.module}.{alias.name}"
                yield from ((inner, name) for name in _statements(inner))


@cache
def _closure_digest(root: Definition) -> str:
    texts: dict[Definition, list[str]] = {}
    pending = [root]
    while pending:
        module, name = definition = pending.pop()
        if definition in texts:
            continue
        texts[definition] = []
        for statement in _statements(module).get(name, ()):
            if isinstance(statement, ast.ImportFrom):
                alias = [each for each in statement.names if (each.asname or each.name) == name]
                statement = ast.ImportFrom(statement.module, alias, statement.level)
            texts[definition].append(ast.unparse(statement))
            pending += _uses(module, statement)
    return digest(sorted(texts.items()))


def source_digest(*objects: Any) -> str:
    """Changes with these functions and classes, and with all of this package that they name."""
    return digest([_closure_digest((each.__module__, each.__qualname__)) for each in objects])
