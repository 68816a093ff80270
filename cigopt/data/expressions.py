"""The pieces of Python in a formula: what they read, whether they are plain, and their values."""

import ast
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data.labels import some
from cigopt.errors import Error, InputError

if TYPE_CHECKING:
    import pandas as pd

SHAPES = ("increasing", "decreasing", "convex", "concave", "nonnegative", "nonpositive")
ELEMENTWISE = (
    *("log", "log2", "log10", "log1p", "exp", "sqrt"),
    *("abs", "sin", "cos", "minimum", "maximum"),
)
CODINGS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
# All that a formula may call where it is not trusted with Python.
TRANSFORMS = {
    *("C", "I", "Q", "bs", "cr", "cc", "poly", "center", "scale", "offset", "cbind"),
    *(*SHAPES, *ELEMENTWISE, *CODINGS),
    *(f"np.{name}" for name in ELEMENTWISE),
    *(f"contr.{name.lower()}" for name in CODINGS),
}
LISTED = ", ".join(sorted(name for name in TRANSFORMS if "." not in name))
ARITHMETIC = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.keyword, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


class Expression:
    """One factor of a formula.

    Attributes:
        is_name: Whether it is a column's name, whatever characters it holds.
        function: What it is a call of, if it is one.
    """

    def __init__(self, text: str, is_name: bool) -> None:
        self.text, self.is_name = text, is_name
        self._quoted: dict[str, str] = {}
        self.tree = tree = ast.Name(text) if is_name else self._parsed()
        self.function = ast.unparse(tree.func) if isinstance(tree, ast.Call) else None

    @property
    def called(self) -> set[str]:
        """All the functions that it calls."""
        return {ast.unparse(one.func) for one in ast.walk(self.tree) if isinstance(one, ast.Call)}

    def _parsed(self) -> ast.expr:
        from formulaic.utils.code import sanitize_variable_names

        text = self.text
        try:
            tree = ast.parse(sanitize_variable_names(text, {}, self._quoted), mode="eval").body
        except SyntaxError as error:
            raise InputError(f"formula cannot be read at {text!r}: {error.msg}") from error
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise InputError(
                f"in the formula's {text}, ^ is Python's exclusive or; for a power write **"
            )
        return tree

    @property
    def is_bare_factor(self) -> bool:
        """Whether it is C(...) with no levels or coding."""
        tree = self.tree
        return (
            isinstance(tree, ast.Call)
            and self.called == {"C"}
            and len(tree.args) == 1
            and not tree.keywords
        )

    def names(self, columns: Collection[Any]) -> tuple[list[str], list[str]]:
        """The names that it reads: those that stand for columns, and the others."""
        nodes = list(ast.walk(self.tree))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        called = {call.func for call in calls}
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        own |= {node.id for node in names if isinstance(getattr(node, "ctx", None), ast.Store)}
        read = [
            str(call.args[0].value)
            for call in calls
            if ast.unparse(call.func) == "Q"
            and call.args
            and isinstance(call.args[0], ast.Constant)
        ]
        others: list[str] = []
        for node in (node for node in names if node.id not in own):
            name = self._quoted.get(node.id, node.id)
            is_column = name in columns and node not in called
            (read if is_column else others).append(name)
        return read, others

    def require_plain(self) -> None:
        """Refuse anything but columns, numbers, arithmetic and the documented transforms."""
        pending: list[ast.AST] = [self.tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Call) and ast.unparse(node.func) in TRANSFORMS:
                pending += [*node.args, *node.keywords]
            elif isinstance(node, ARITHMETIC):
                pending += ast.iter_child_nodes(node)
            elif not (isinstance(node, ast.Attribute) and ast.unparse(node) in TRANSFORMS):
                raise InputError(
                    f"formula may use only columns, arithmetic and the transforms {LISTED}; "
                    f"got {ast.unparse(node)!r}"
                )

    def evaluate(self, table: "pd.DataFrame", names: Mapping[str, Any], state: Any) -> Any:
        """Its value. Transforms such as `bs` keep in `state` what they learn from the first rows."""
        from formulaic.utils.stateful_transforms import stateful_eval

        read = {name: table[name] for name in self.names(table.columns)[0]}
        try:
            with np.errstate(all="ignore"):
                return stateful_eval(self.text, {**names, "Q": read.get, **read}, None, state, None)
        except Error as error:
            raise InputError(f"in the formula's {self.text}, {error}") from error
        except Exception as error:
            raise InputError(
                f"the formula's {self.text} failed: {type(error).__name__}: {error}"
            ) from error


def transforms() -> dict[str, Any]:
    """What a formula's names stand for, unless they are columns. Shapes add their own."""
    from formulaic.transforms import TRANSFORMS as FORMULAIC

    def categories(values: Any, *args: Any, levels: Any = None, **options: Any) -> Any:
        if levels is not None:
            require_levels("the data", values, list(levels), "is not among levels")
        return FORMULAIC["C"](values, *args, levels=levels, **options)

    own = {
        "C": categories,
        "offset": FORMULAIC["I"],
        "cbind": lambda *parts: np.column_stack(parts),
    }
    return {**FORMULAIC, **{name: getattr(np, name) for name in ELEMENTWISE}, **own}


def require_levels(name: str, values: Any, levels: list[Any], fault: str) -> None:
    """Refuse a label that is not one of `levels`."""
    import pandas as pd

    column = pd.Series(values)
    if len(strays := column[~column.isin(levels)]):
        stray = strays.tolist()[0]
        raise InputError(f"the level {stray!r} of {name} {fault}: {some(levels, 8)}")


def term_named(given: Any, terms: Collection[str]) -> Any:
    """The term that `given` spells, whatever its spaces, quotes and order; or else `given` itself."""

    def spelling(text: str) -> list[str]:
        return sorted(text.replace(" ", "").replace('"', "'").split(":"))

    if not isinstance(given, str) or given in terms:
        return given
    matches = [term for term in terms if spelling(term) == spelling(given)]
    return matches[0] if len(matches) == 1 else given
