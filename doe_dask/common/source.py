"""Names for the code that a function or class runs, so that results can be keyed by it."""

import ast
import dataclasses
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from doe_dask.common.digest import digest, sha256

Definition = tuple[str, str]  # a module, and a name at its top level

_ROOT = Path(__file__).parents[1]
# Nothing in these can change a number. A task that finds a learner by name declares it itself.
PLUMBING = frozenset(
    [f"doe_dask.common.{name}" for name in ("atomic", "messages", "source")]
    + ["doe_dask.learners.registry", "doe_dask.store.files"]
)
# These count only for the code that names them. The numerical libraries count for every task.
_LIBRARIES = ("pandas", "pyarrow", "skops", "zarr")


def _module_name(file: Path) -> str:
    parts = file.relative_to(_ROOT.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def _read(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r", b"")


_FILES = {_module_name(file): file for file in _ROOT.rglob("[a-z_]*.py")}
# Read at once: after a later edit, the files would name code that this process does not run.
_SOURCES = {module: _read(file) for module, file in _FILES.items()}


@cache
def package_digest() -> str:
    tables = {file.name: _read(file) for file in _ROOT.glob("data/*.txt")}
    return digest({name: sha256(text) for name, text in (_SOURCES | tables).items()})


def edited_modules(modules: Iterable[str]) -> list[str]:
    """Those of the package whose files have changed since this process began."""
    return [name for name in modules if name in _FILES and _read(_FILES[name]) != _SOURCES[name]]


class _Module(NamedTuple):
    statements: dict[str, list[ast.stmt]]  # by the name that each binds
    imports: dict[str, str]  # the dotted path that each imported name stands for
    effects: list[ast.stmt]  # may alter anything in the module, so belong to all of it


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, and the dotted path behind it."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield alias.asname or alias.name.partition(".")[0], alias.name
        else:
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield alias.asname or alias.name, f"{origin}.{alias.name}".removesuffix(".*")


def _package_of(module: str) -> str:
    return module if _FILES[module].stem == "__init__" else module.rpartition(".")[0]


def _registers(decorator: ast.expr) -> bool:
    """As `@overload(function)` and `@function.register` do, which act on something else."""
    if isinstance(decorator, ast.Call):
        return any(isinstance(arg, ast.Name | ast.Attribute) for arg in decorator.args)
    return isinstance(decorator, ast.Attribute) and decorator.attr == "register"


def _bound_names(statement: ast.stmt) -> list[str]:
    """Empty for a statement that does more than bind names."""
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            return [] if any(map(_registers, statement.decorator_list)) else [statement.name]
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return [name]
        case ast.Assign(targets=[ast.Tuple(items)]) if all(isinstance(i, ast.Name) for i in items):
            return [ast.unparse(item) for item in items]
    return []


def _without_docstring(body: list[ast.stmt]) -> list[ast.stmt]:
    return [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]


@cache
def _parsed(module: str) -> _Module:
    parsed, pending = _Module({}, {}, []), _without_docstring(ast.parse(_SOURCES[module]).body)
    for statement in pending:
        match statement:
            case ast.If(test=ast.Name("TYPE_CHECKING")):
                pending += [*statement.body, *statement.orelse]
            case ast.Import() | ast.ImportFrom() if statement.names[0].name != "*":
                names = dict(_imported(statement, _package_of(module)))
                if any(name == "doe_dask" != path for name, path in names.items()):
                    parsed.effects.append(statement)  # several such imports bind the one name
                parsed.imports.update(names)
            case _ if bound := _bound_names(statement):
                for name in bound:
                    parsed.statements.setdefault(name, []).append(statement)
            case _:
                parsed.effects.append(statement)
    return parsed


def _behind(path: str) -> list[Definition]:
    """The definitions that a dotted path stands for: one, or all those of a module."""
    if path in _SOURCES:
        return [(path, name) for name in ("", *_parsed(path).statements, *_parsed(path).imports)]
    module, _, name = path.rpartition(".")
    return [(module, name) if module in _SOURCES else (path.partition(".")[0], "")]


def _follow(module: str, statement: ast.stmt) -> Iterator[Definition]:
    """All that the statement names. Its docstrings are dropped on the way."""
    imports, pending = _parsed(module).imports, list[ast.AST]([statement])
    for node in pending:
        match node:
            case ast.Name(name):
                yield module, name
            case ast.Attribute(ast.Name(name), attribute) if imports.get(name) in _SOURCES:
                yield from _behind(f"{imports[name]}.{attribute}")
            case ast.Import() | ast.ImportFrom():
                for _, path in _imported(node, _package_of(module)):
                    yield from _behind(path)
            case _:
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    node.body = _without_docstring(node.body) or [ast.Pass()]
                hint = getattr(node, "annotation", None) or getattr(node, "returns", None)
                if isinstance(hint, ast.Constant) and isinstance(hint.value, str):
                    yield from ((module, name) for name in re.findall(r"\w+", hint.value))
                pending += ast.iter_child_nodes(node)


@cache
def _describe(definition: Definition) -> tuple[str, frozenset[Definition]]:
    """Its text, without comments, and what it names. The name "" is a module's effects."""
    module, name = definition
    if module in PLUMBING or module not in _SOURCES:
        return version(module) if module in _LIBRARIES else "", frozenset()
    parsed = _parsed(module)
    statements = parsed.statements.get(name, []) if name else parsed.effects
    named = {(module, ""), *(found for s in statements for found in _follow(module, s))}
    texts = [ast.unparse(statement) for statement in statements]
    if name in parsed.imports:
        texts.append(parsed.imports[name])
        named.update(_behind(parsed.imports[name]))
    return "\n".join(texts), frozenset(named)


def definition_of(item: Any) -> Definition:
    """A method or an inner function counts as the definition that holds it."""
    return item.__module__, item.__qualname__.partition(".")[0]


@cache
def reach(root: Definition) -> dict[Definition, str]:
    """The text of each definition that `root` names, directly or not."""
    seen, pending = {root}, [root]
    for definition in pending:
        pending += (new := _describe(definition)[1] - seen)
        seen |= new
    return {definition: text for definition in seen if (text := _describe(definition)[0])}


@cache
def _reach_digest(root: Definition) -> str:
    return digest(root, sorted(reach(root).items()))


def source_digest(*objects: Any) -> str:
    """Changes with these functions and classes, and with all of this package that they name."""
    return digest([_reach_digest(definition_of(item)) for item in objects])


def classes_in(value: Any) -> list[type]:
    """The data classes within a value, whose methods run though no source need name them."""
    found, pending = set(), [value]
    for item in pending:
        if dataclasses.is_dataclass(item):
            found.add(type(item))
            pending += (getattr(item, field.name) for field in dataclasses.fields(item))
        elif isinstance(item, dict | list | tuple):
            pending += item.values() if isinstance(item, dict) else item
    return sorted(found, key=definition_of)


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(packages_distributions())


@cache
def _release(package: str) -> str:
    return " ".join(map(version, sorted(set(_distributions().get(package, ())))))


def _is_installed(file: Path) -> bool:
    in_library = file.is_relative_to(sysconfig.get_path("stdlib"))
    return in_library or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


@cache
def _imports_in(text: bytes, package: str) -> list[str]:
    nodes = (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Import | ast.ImportFrom))
    paths = {path for node in nodes for _, path in _imported(node, package)}
    return sorted({*paths, *(path.rpartition(".")[0] for path in paths)} - {""})


def _source_file(module: str) -> Path | None:
    with suppress(ImportError, AttributeError, ValueError):  # as for a name that is no module
        if (spec := find_spec(module)) and spec.has_location:
            return Path(spec.origin or "")
    return None


def foreign_digest(estimator_class: type) -> str:
    """
    The same for someone else's class.

    An installed package counts by its version. A user's own module has none, so it counts by its
    text, and by that of the modules that it imports.
    """
    home = estimator_class.__module__
    found = {"": sha256(Path(sys.modules[home].__file__ or "").read_bytes())}
    pending = [home]
    for module in pending:
        top = module.partition(".")[0]
        if (top_file := _source_file(top)) and _is_installed(top_file):
            found[top] = _release(top)
        elif module not in found and (file := _source_file(module)):
            found[module] = sha256(text := file.read_bytes())
            package = module if file.stem == "__init__" else module.rpartition(".")[0]
            pending += _imports_in(text, package) if file.suffix == ".py" else ()
    return digest(found)
