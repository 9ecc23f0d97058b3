"""What `%name` means inside one global function: a variable in scope, or a graph name."""

from __future__ import annotations

import re

from ..errors import ParseError, Span
from ..syntax import ATOMS, Expr, Var, free_vars
from ..trampoline import Step, run
from ..types import Type
from .lexer import Tokens, did_you_mean, quoted

# What may follow a name with no space between: a projection, a division or a subtraction.
_SEGMENT_END = re.compile(r"\.[0-9]|[/-]")
_GRAPH_NAME = re.compile(r"%[0-9]+(?!\w)")


def is_graph_name(word: str) -> bool:
    return _GRAPH_NAME.fullmatch(word) is not None


class Scope:
    """A name that cannot be looked up yet gets a placeholder, which `resolve` replaces.

    Names include their `%`. `earlier` holds the graph names of the functions before this one, since TVM
    prints a node that two functions share only in the first.
    """

    def __init__(self, tokens: Tokens, earlier: dict[str, Expr]) -> None:
        self._tokens = tokens
        self._earlier = earlier
        self.variables: dict[str, Var] = {}
        self.graph: dict[str, Expr] = {}
        self.free: list[Var] = []
        self.open_graph_bindings = 0
        self._shadowed: list[tuple[str, Var | None]] = []
        self._ever_bound: set[str] = set()
        self._used_unbound: set[str] = set()
        self._longest = 0
        self._unresolved: dict[str, Var] = {}
        self._targets: dict[Expr, Expr | None] = {}
        # In lines cut from a longer dump, a name that is never bound is an input. Comments give its type,
        # or for a weight inference does.
        self.is_excerpt = False
        self.input_types: dict[Expr, Type | None] = {}

    def mark(self) -> int:
        return len(self._shadowed)

    def bind(self, var: Var) -> None:
        name = "%" + var.name
        self._shadowed.append((name, self.variables.get(name)))
        self.variables[name] = var
        self._ever_bound.add(name)
        if len(name) > self._longest:
            self._longest = len(name)

    def bind_all(self, variables: list[Var]) -> None:
        """Bind the parameters of one function, or the variables of one pattern."""
        names = set()
        for var in variables:
            if var.name in names:
                raise self._tokens.error(f"{quoted('%' + var.name)} is bound twice here", var.span)
            names.add(var.name)
            self.bind(var)

    def bind_let(self, var: Var) -> None:
        """A graph binding above a `let` may already have named its variable, if that is recursive."""
        self.bind(var)
        if self._unresolved and (placeholder := self._unresolved.pop("%" + var.name, None)):
            if "%" + var.name in self._used_unbound:
                raise self._unbound("%" + var.name, placeholder.span)
            self._targets[placeholder] = var

    def undo_bind(self, var: Var) -> None:
        """Undo the last `bind`: the uses of `var` so far meant the variable that it shadowed."""
        self.leave(self.mark() - 1)
        self._targets[var] = self.variables.get("%" + var.name)

    def declare_free(self, var: Var) -> None:
        self.bind(var)
        self._shadowed.pop()
        self.free.append(var)

    def leave(self, mark: int) -> None:
        """Forget the variables bound since `mark`."""
        while len(self._shadowed) > mark:
            name, shadowed = self._shadowed.pop()
            if shadowed is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = shadowed

    def define(self, name: str, node: Expr, span: Span) -> None:
        if name in self.graph:
            raise self._tokens.error(
                f"`{name}` is defined twice; a graph name holds for a whole function", span
            )
        self.graph[name] = node
        if placeholder := self._unresolved.pop(name, None):
            self._targets[placeholder] = node

    def use(self) -> Expr:
        """Read the longest name that the next token starts with."""
        tokens, word = self._tokens, self._tokens.peek()
        if node := self.variables.get(word) or self.graph.get(word):
            tokens.index += 1
            return node
        for end in reversed([each.start() for each in _SEGMENT_END.finditer(word, 0, self._longest + 2)]):
            if word[:end] in self.variables:
                tokens.split(end)
                return self.variables[word[:end]]
        if graph_name := _GRAPH_NAME.match(word):
            word = graph_name[0]
        elif not self.open_graph_bindings:
            if not self.is_excerpt:
                raise self._unbound(word, tokens.span())
            self._used_unbound.add(word)
        node = self.graph.get(word) or self._placeholder(word)
        tokens.split(len(word))
        return node

    def resolve(self, root: Expr) -> Expr:
        """`root` with every placeholder replaced."""
        for name, placeholder in self._unresolved.items():
            if name in self._earlier and not free_vars(self._earlier[name]):
                self._targets[placeholder] = self._earlier[name]
            else:
                self._targets[placeholder] = self._input(name, placeholder)
        if self._targets:
            done: dict[Expr, Expr | None] = {}
            root = run(self._resolved(root, done))
            self.graph = {name: run(self._resolved(node, done)) for name, node in self.graph.items()}
        self._earlier.update(self.graph)
        return root

    def _input(self, name: str, placeholder: Var) -> Var:
        if not self.is_excerpt or name in self._ever_bound:
            raise self._unbound(name, placeholder.span)
        if placeholder not in self.input_types:
            error = self._unbound(name, placeholder.span)
            note = f"If these lines are an excerpt, declare it above them: `free_var {name}: TYPE;`"
            raise ParseError(
                f"{error.message} (an excerpt needs the type of each input)", error.span, notes=[note]
            )
        self.free.append(Var(placeholder.name, self.input_types[placeholder], span=placeholder.span))
        return self.free[-1]

    def _placeholder(self, name: str) -> Var:
        if name not in self._unresolved:
            self._unresolved[name] = Var(name[1:], span=self._tokens.span())
        return self._unresolved[name]

    def _resolved(self, node: Expr, done: dict[Expr, Expr | None]) -> Step[Expr]:
        """`done[node]` is None while the node is being visited."""
        if node in done:
            if (result := done[node]) is None:
                raise self._cycle(done)
            return result
        done[node] = None
        if isinstance(node, Var) and node in self._targets:
            if (meaning := self._targets[node]) is None:
                message = f"`%{node.name}` is used in its own value, but only a function can be recursive"
                raise ParseError(message, node.span)
            new: Expr = yield self._resolved(meaning, done)
        elif isinstance(node, ATOMS):
            new = node
        else:
            children = []
            for child in node.children():
                children.append((yield self._resolved(child, done)))
            new = node if tuple(children) == node.children() else node.with_children(children)
        done[node] = new
        return new

    def _cycle(self, done: dict[Expr, Expr | None]) -> ParseError:
        cyclic = [node for node, new in done.items() if new is None and isinstance(node, Var)][-1]
        return ParseError(f"`%{cyclic.name}` is defined in terms of itself", cyclic.span)

    def _unbound(self, name: str, span: Span | None) -> ParseError:
        if is_graph_name(name):
            return self._tokens.error(f"the graph name {quoted(name)} is never defined", span)
        if name in self._ever_bound:
            return self._tokens.error(f"unbound variable {quoted(name)}: it is used outside its scope", span)
        return self._tokens.error(
            f"unbound variable {quoted(name)}{did_you_mean(name, self._ever_bound)}", span
        )
