"""Run a user's problem file as `python FILE` would, and leave nothing of it for the next."""

import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from importlib import invalidate_caches
from pathlib import Path
from traceback import extract_tb
from typing import Any

from cigopt.core.problem import Problem
from cigopt.errors import Error, InputError

FILES = (
    "A problem file is a Python script, which is run. It sets `problem`, or `problems` to a "
    "dictionary of them by name."
)


@contextmanager
def opened(path: Path) -> Iterator[dict[str, Problem[Any]]]:
    """The problems that a file declares, by name.

    Solve them inside the block, where their functions can still import the file's neighbours.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    with _as_script(path):
        yield _declared(path)


def explain(error: BaseException, path: Path) -> str:
    """An error's message, after the last line of the file at `path` that led to it."""
    lines, link = [], error
    for _ in range(2):  # An error in a user's function reaches here as the cause of ours.
        lines += [at.lineno for at in extract_tb(link.__traceback__) if at.filename == str(path)]
        link = link.__cause__ or link
    if isinstance(error, SyntaxError) and error.filename == str(path) and error.lineno:
        return f"{path}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    place = f"{path}, line {lines[-1]}" if lines else str(path)
    if isinstance(error, SystemExit):
        return (
            f"{place}: the file called sys.exit({'' if error.code is None else repr(error.code)})"
        )
    kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
    return f"{place}: {kind}{error}"


def _declared(path: Path) -> dict[str, Problem[Any]]:
    try:
        names = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise InputError(explain(error, path)) from error
    several = names.get("problems")
    found = {path.stem: names["problem"]} if "problem" in names else {}
    if isinstance(several, Mapping):
        found = {f"{path.stem}: {name}": problem for name, problem in several.items()}
    if not found or not all(isinstance(problem, Problem) for problem in found.values()):
        raise InputError(f"{path} declares no unsolved problem. {FILES}")
    return found


@contextmanager
def _as_script(path: Path) -> Iterator[None]:
    folder, search, arguments, loaded = path.resolve().parent, sys.path, sys.argv, set(sys.modules)
    sys.path, sys.argv = [str(folder), *search], [str(path)]
    invalidate_caches()
    with chdir("."):
        try:
            yield
        finally:
            added = {Path(entry).resolve() for entry in sys.path if entry not in search}
            _forget(set(sys.modules) - loaded, {folder, *added})
            sys.path, sys.argv = search, arguments


def _forget(modules: set[str], folders: set[Path]) -> None:
    """Unload those of `modules` that came from `folders`: another file's may have the same names."""
    local = {name for name in modules if "." not in name and _sources(name) & folders}
    for name in modules:
        if name.partition(".")[0] in local:
            del sys.modules[name]


def _sources(module: str) -> set[Path]:
    spec = getattr(sys.modules[module], "__spec__", None)
    if spec is None:
        return set()
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
    return {Path(place).parent.resolve() for place in places}
