"""Finding the module in a Python file, and having TVM parse that alone."""

from __future__ import annotations

import ast
import builtins
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Final, TypeAlias

import tvm

from ....spec.errors import InputError, ParseError, Source, Span
from .namespaces import imported_names, usual_names
from .vetting import SAFE_BUILTINS, UNSAFE_BUILTINS, Complaint, bound_names, complaints, decorator_name

Definition: TypeAlias = ast.ClassDef | ast.FunctionDef

_MOST_COMPLAINTS: Final = 8
_MUTATORS: Final = frozenset({*dir(list), *dir(dict), "fill", "put", "resize"})
_DIAGNOSTIC: Final = re.compile(r"(?:error: )?(.*?)\s*--> .*?:(\d+):(\d+)", re.DOTALL)


def parse_script(source: Source, choice: str | None) -> tuple[Any, str | None]:
    """The IRModule or function that `choice` names, and the rest of `choice`: a function inside it."""
    script = _Script(source)
    definition, entry = script.choose(choice)
    return script.parse(definition), entry


class _Script:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = source.text.split("\n")
        self.tree = self.syntax_tree(source.text)

    def syntax_tree(self, text: str) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):
                try:
                    return ast.parse(text)
                except IndentationError:
                    # As pasted from inside a function.
                    self.lines = _dedented(self.lines)
                    return ast.parse("\n".join(self.lines))
        except SyntaxError as error:
            span = self.span(error.lineno or 1, (error.offset or 1) - 1)
            raise ParseError(f"this is not valid Python: {error.msg}", span) from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise ParseError(f"{self.source.name} cannot be read as Python: {error}") from None

    def span(self, line: int, column: int = 0) -> Span:
        before = self.source.text.split("\n")[: line - 1]
        return Span(self.source, min(sum(map(len, before)) + len(before) + column, len(self.source.text)))

    def choose(self, choice: str | None) -> tuple[Definition, str | None]:
        found = list(_definitions(self.tree))
        if not found:
            raise ParseError(f"{self.source.name} has no @I.ir_module class and no @R.function")
        first, _, rest = (choice or "").partition(".")
        if named := [each for each in found if each.name == first]:
            found, choice = named, rest
        found = [each for each in found if isinstance(each, ast.ClassDef)] or found
        if len(found) > 1:
            listed = ", ".join(f"{each.name} (line {each.lineno})" for each in found[:_MOST_COMPLAINTS])
            how = (
                "give them different names"
                if named
                else f"choose one, as in {self.source.name}:{found[0].name}"
            )
            raise InputError(f"{self.source.name} defines {listed}; {how}")
        return found[0], choice or None

    def parse(self, definition: Definition) -> Any:
        first = min(each.lineno for each in [definition, *definition.decorator_list])
        text = "\n" * (first - 1) + "\n".join(_dedented(self.lines[first - 1 : definition.end_lineno]))
        # What is checked is the very text that TVM is given.
        (alone,) = self.syntax_tree(text).body
        names = self.names_for(alone, definition)
        names.pop(definition.name, None)
        self.refuse(list(complaints(alone, names)))
        # Where the script has yet to bind such a name, it must not find Python's.
        names |= dict.fromkeys(UNSAFE_BUILTINS.intersection(bound_names(alone)) - names.keys())
        try:
            parsed = tvm.script.from_source(text, names, check_well_formed=False)
        except Exception as error:
            found = _DIAGNOSTIC.match(str(error))
            if found is None:
                raise ParseError(f"TVM cannot parse {self.source.name}: {error}") from None
            span = self.span(int(found[2]), int(found[3]) - 1 + definition.col_offset)
            raise ParseError(f"TVM cannot parse this: {found[1]}", span) from None
        if "check_well_formed=False" not in "".join(map(ast.unparse, definition.decorator_list)):
            self.require_well_formed(parsed)
        return parsed

    def require_well_formed(self, parsed: Any) -> None:
        try:
            tvm.relax.analysis.well_formed(parsed)
        except Exception as error:
            raise ParseError(f"TVM finds {self.source.name} ill-formed: {error}") from None

    def names_for(self, alone: ast.AST, definition: Definition) -> dict[str, Any]:
        """The imports, and the constants that the definition needs. No other line is looked at."""
        statements = list(_statements_before(self.tree, definition))
        needed = _mentioned(alone)
        wanted: list[ast.stmt] = []
        for statement in reversed(statements):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                wanted.append(statement)
            elif needed & _changed(statement):
                wanted.append(statement)
                needed |= _mentioned(statement)
        names = usual_names()
        for statement in reversed(wanted):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                names |= imported_names(statement)
            else:
                self.assign(statement, names)
        return names

    def assign(self, statement: ast.stmt, names: dict[str, Any]) -> None:
        """Bind a constant. A name whose value takes running the script is left unbound."""
        before = dict(names)
        for name in _changed(statement):
            names.pop(name, None)
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            return
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        plain = ast.copy_location(ast.Assign([*targets], statement.value), statement)
        if any(complaints(plain, before)) or not all(map(_is_plain_target, targets)):
            return
        scope = before | {"__builtins__": {name: getattr(builtins, name) for name in SAFE_BUILTINS}}
        try:
            exec(compile(ast.Module([plain], []), "<constant>", "exec"), scope)
        except Exception as error:
            raise ParseError(f"cannot evaluate this: {error}", self.span(statement.lineno)) from None
        names |= {name: scope[name] for name in _changed(statement) if name in scope}

    def refuse(self, found: Sequence[Complaint]) -> None:
        spans: dict[str, Span] = {}
        for node, what in sorted(found, key=lambda each: vars(each.node)["lineno"]):
            if what not in spans and len(spans) < _MOST_COMPLAINTS:
                spans[what] = self.span(vars(node)["lineno"], vars(node)["col_offset"])
        if not spans:
            return
        notes = [f"nor {what}, at {span}" for what, span in spans.items()][1:]
        if "the name metadata" in spans:
            notes.append("The module's constants were left out. Print it with `mod.script(show_meta=True)`.")
        else:
            notes.append(
                "A file is read, never run: it may use TVMScript and plain constants. For any other module, "
                "pass the IRModule itself, or save it with `tvm.ir.save_json`."
            )
        what, span = next(iter(spans.items()))
        raise ParseError(f"cannot read {what}", span, notes=notes)


def _dedented(lines: Sequence[str]) -> list[str]:
    """The lines without the indentation of the first that is code."""
    code = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    indent = code[: len(code) - len(code.lstrip())]
    return [line.removeprefix(indent) for line in lines]


def _definitions(tree: ast.AST) -> Iterator[Definition]:
    for node in ast.iter_child_nodes(tree):
        decorators = set(map(decorator_name, getattr(node, "decorator_list", ())))
        if isinstance(node, Definition) and decorators & {"ir_module", "function"}:
            yield node
        elif not isinstance(node, ast.expr):
            yield from _definitions(node)


def _statements_before(parent: ast.AST, definition: Definition) -> Iterator[ast.stmt]:
    """The statements ahead of the definition, in the blocks around it."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt) and node is not definition and node.lineno < definition.lineno:
            if (node.end_lineno or 0) < definition.lineno:
                yield node
            else:
                # The parameters of a function around it, and the variable of a loop, have no one value.
                header = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.stmt)]
                unknown = [ast.Name(name, ast.Del()) for each in header for name in bound_names(each)]
                yield ast.Delete([*unknown])
                yield from _statements_before(node, definition)


def _mentioned(root: ast.AST) -> set[str]:
    """The names under `root`, also those inside a short string, which may be a size."""
    found = set()
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and len(node.value) < 200:
            found.update(re.findall(r"\w+", node.value))
    return found


def _changed(statement: ast.stmt) -> set[str]:
    """The names that a statement may bind, or whose value it may change."""
    if isinstance(statement, Definition):
        return {statement.name}
    found = set(bound_names(statement))
    for node in ast.walk(statement):
        match node:
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                found.add(name)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in _MUTATORS:
                found.add(name)
    return found


def _is_plain_target(target: ast.expr) -> bool:
    return all(isinstance(node, ast.Name | ast.Tuple | ast.List | ast.Store) for node in ast.walk(target))
