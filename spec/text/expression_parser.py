"""Expressions, by recursive descent over the trampoline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from ..errors import LimitError, Span
from ..limits import MAX_NESTING
from ..operators import OperatorTable
from ..syntax import (
    NO_ATTRS,
    Call,
    Clause,
    Constant,
    Construct,
    Expr,
    Function,
    Global,
    If,
    Let,
    Match,
    OpCall,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    Var,
)
from ..trampoline import Step
from .attribute_parser import AttributeParser
from .binder_parser import BinderParser
from .lexer import END, Tokens, did_you_mean, quoted
from .linker import Linker
from .literals import is_number, read_scalar
from .metadata import CONSTANT_REFERENCE, Metadata
from .operator_forms import (
    LOWERED_FORMS,
    OPTIONAL_METADATA,
    PLACEMENTS,
    arange,
    current_operands,
    keeps_type,
    lowered_form,
)
from .scope import Scope, is_graph_name
from .type_parser import TypeParser

# Precedence and operator. All associate to the left.
_INFIX = {
    "*": (4, "multiply"),
    "/": (4, "divide"),
    "+": (3, "add"),
    "-": (3, "subtract"),
    "<": (2, "less"),
    "<=": (2, "less_equal"),
    ">": (2, "greater"),
    ">=": (2, "greater_equal"),
    "==": (1, "equal"),
    "!=": (1, "not_equal"),
}
_REFERENCE_FORMS: dict[str, tuple[Callable[..., Expr], int]] = {
    "ref": (RefNew, 1),
    "ref_read": (RefRead, 1),
    "ref_write": (RefWrite, 2),
}
_ENDS_EXPRESSION = frozenset(",);}")
_NOT_AN_EXPRESSION = frozenset({"def", "type", "extern", "else", "let", "free_var", "_"})


class ExpressionParser:
    def __init__(self, tokens: Tokens, types: TypeParser, linker: Linker, operators: OperatorTable) -> None:
        self._tokens = tokens
        self._types = types
        self._linker = linker
        self._operators = operators
        self.metadata = Metadata(tokens)
        self._attributes = AttributeParser(tokens, self.metadata, linker.kernels)
        self._binders = BinderParser(tokens, types, self._attributes, linker)
        self._graph_names: dict[str, Expr] = {}
        self._nesting = 0
        self.has_local_generics = False
        self.kills: set[Var] = set()
        self.scope = Scope(tokens, self._graph_names)

    def start_definition(self) -> None:
        self.scope = Scope(self._tokens, self._graph_names)
        self.has_local_generics = False

    def function(self, span: Span) -> Step[Function]:
        """Read what follows `fn` or `def @name`."""
        tokens, mark, outer_type_params = self._tokens, self.scope.mark(), self._types.parameters
        type_params = self._types.type_parameters()
        self._types.parameters += type_params
        params: list[Var] = []
        attrs: dict[str, Any] = {}
        for _ in tokens.items("("):
            if self._attributes.is_next():
                self._attributes.read_into(attrs, are_notes=True)
            else:
                params.append(self._binders.binder())
        self.scope.bind_all(params)
        result_type = self._types.annotation() if tokens.accept("->") else None
        body = yield from self._block()
        self.scope.leave(mark)
        self._types.parameters = outer_type_params
        frozen = MappingProxyType(attrs) if attrs else NO_ATTRS
        return Function(tuple(params), body, result_type, type_params, frozen, span=span)

    def sequence(self, *, is_value: bool = False) -> Step[Expr]:
        """Bindings, then an expression. In the value of a binding, a `;` after that ends the value."""
        tokens, scope = self._tokens, self.scope
        mark = scope.mark()
        lets: list[tuple[Var, Expr, Span]] = []
        self._descend()
        while True:
            word, span = tokens.words[tokens.index], tokens.span()
            if word == "let":
                var, value = yield from self._let()
                lets.append((var, value, span))
            elif tokens.words[tokens.index + 1] == "=" and word[0] == "%":
                body: Expr = yield from self._graph_binding()
                if self._nesting == 1 and self._accept_last_semicolon(END):
                    break
            elif tokens.accept("free_var"):
                scope.declare_free(self._binders.binder())
                # Old versions of TVM print no `;` here.
                if tokens.peek() != ";":
                    continue
            else:
                body = yield self._expression()
                if is_value or tokens.words[tokens.index] != ";" or self._accept_last_semicolon(END, "}"):
                    break
                lets.append((Var("", span=span), body, span))
            tokens.expect(";")
            if tokens.words[tokens.index] == "}":
                raise tokens.error("the block ends with a binding and its `;`, so it has no result")
        self._nesting -= 1
        scope.leave(mark)
        for var, value, span in reversed(lets):
            body = Let(var, value, body, span=span)
        return body

    def _accept_last_semicolon(self, *closers: str) -> bool:
        """Whether one of `closers` is next, perhaps after a `;`, which is then consumed."""
        tokens = self._tokens
        return tokens.peek() in closers or (tokens.words[tokens.index + 1] in closers and tokens.accept(";"))

    def _descend(self) -> None:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise LimitError(f"the text is nested more than {MAX_NESTING:,} deep", self._tokens.span())

    def _let(self) -> Step[tuple[Var, Expr]]:
        tokens = self._tokens
        tokens.index += 1
        var = self._binders.binder()
        tokens.expect("=")
        start = tokens.index
        while tokens.words[start] == "(":
            start += 1
        if tokens.words[start] != "fn":
            value: Expr = yield self._value()
        else:
            # Only after reading it do we know if the value is a function, or just begins with one.
            self.scope.bind_let(var)
            value = yield self._value()
            if isinstance(value, Function):
                return var, value
            self.scope.undo_bind(var)
            var = replace(var)
        self.scope.bind_let(var)
        return var, value

    def _graph_binding(self) -> Step[Expr]:
        tokens, name, span = self._tokens, self._tokens.peek(), self._tokens.span()
        if not is_graph_name(name):
            raise tokens.error(
                f"a graph name is a number, like `%0`; a variable needs `let` before {quoted(name)}"
            )
        tokens.index += 2
        self.scope.open_graph_bindings += 1
        node: Expr = yield self._value()
        self.scope.open_graph_bindings -= 1
        self.scope.define(name, node, span)
        return node

    def _value(self) -> Expr | Step[Expr]:
        words, index = self._tokens.words, self._tokens.index
        if words[index] in ("let", "free_var") or words[index + 1] == "=":
            return self.sequence(is_value=True)
        return self._expression()

    def _block(self) -> Step[Expr]:
        self._tokens.expect("{")
        body: Expr = yield self.sequence()
        if not self._tokens.accept("}"):
            raise self._tokens.unexpected("`;` or `}`")
        return body

    def _expression(self) -> Expr | Step[Expr]:
        tokens = self._tokens
        if tokens.words[tokens.index + 1] in _ENDS_EXPRESSION:
            word = tokens.words[tokens.index]
            if node := self.scope.variables.get(word) or self.scope.graph.get(word):
                tokens.index += 1
                return node
        return self._infix()

    def _infix(self) -> Step[Expr]:
        tokens, words = self._tokens, self._tokens.words
        waiting: list[tuple[int, str, Expr, Span]] = []
        while True:
            negations = []
            while words[tokens.index] == "-" and not is_number(words[tokens.index + 1]):
                negations.append(tokens.span())
                tokens.index += 1
            start = tokens.span()
            node: Expr = yield self._primary(start)
            while words[tokens.index][:1] in ("(", "."):
                node = yield self._postfix(node, start)
            for span in reversed(negations):
                node = OpCall("negative", (node,), span=span)
            precedence, name = _INFIX.get(words[tokens.index], (0, ""))
            while waiting and waiting[-1][0] >= precedence:
                _, operator, left, span = waiting.pop()
                node = OpCall(operator, (left, node), span=span)
            if not precedence:
                return node
            waiting.append((precedence, name, node, tokens.span()))
            tokens.index += 1

    def _postfix(self, node: Expr, start: Span) -> Expr | Step[Expr]:
        tokens, word = self._tokens, self._tokens.peek()
        if word == "(":
            return self._call(node, start)
        if not 1 < len(word) < 20:
            raise tokens.unexpected("a projection, like `.0`")
        projection = Projection(node, int(word[1:]), span=tokens.span())
        tokens.index += 1
        return projection

    def _call(self, callee: Expr, span: Span) -> Step[Expr]:
        """Attributes on the call of a function are notes for a compiler, and are dropped."""
        attrs: dict[str, Any] = {}
        args = yield from self._arguments(attrs, are_notes=True)
        if attrs and "attrs_type_key" not in attrs:
            message = "only the call of an operator takes attributes, unless `attrs_type_key` is among them"
            raise self._tokens.error(message, span)
        return Call(callee, args, span=span)

    def _variable(self) -> Expr:
        node = self.scope.use()
        if self.scope.is_excerpt:
            self._note_input_type(node)
        return node

    def _note_input_type(self, node: Expr) -> None:
        """In case `node` is an input of an excerpt, give it the type in the comment after the last token."""
        if given := self._types.in_comment(self._tokens.index - 1):
            self.scope.input_types.setdefault(node, given)

    def _constant(self) -> Constant:
        if self.metadata.is_missing:
            return self.metadata.omitted_constant(self._types.in_comment(self._tokens.index))
        return self.metadata.constant()

    def _primary(self, span: Span) -> Expr | Step[Expr]:
        tokens = self._tokens
        word = tokens.words[tokens.index]
        if word[:1] == "%":
            return self._variable()
        if word in self._operators and word not in self._linker.field_counts:
            return self._operator_call(span)
        if word == "(":
            return self._parenthesised(span)
        if word == "-" or word in ("True", "False") or is_number(word):
            return self._literal(span)
        if word == "{":
            return self._block()
        if word.startswith(CONSTANT_REFERENCE):
            return self._constant()
        if word[:1] == "@" and len(word) > 1:
            tokens.index += 1
            self._linker.used_globals.setdefault(word[1:], span)
            return Global(word[1:], span=span)
        if word in _NOT_AN_EXPRESSION:
            raise tokens.unexpected("an expression")
        match tokens.identifier("an expression"):
            case "fn":
                self.has_local_generics |= tokens.peek() == "["
                return self.function(span)
            case "if":
                return self._if(span)
            case "match":
                return self._match(span)
            case "ref" | "ref_read" | "ref_write":
                return self._applied(lambda args: self._reference_form(word, args, span))
            case _ if word in PLACEMENTS and word not in self._linker.field_counts:
                return self._placed()
            case _ if word in LOWERED_FORMS and word not in self._linker.field_counts:
                return self._lowered(word, span)
            case _:
                return self._construct(word, span)

    def _literal(self, span: Span) -> Constant:
        tokens = self._tokens
        spelling = "-" + tokens.peek() if tokens.accept("-") else tokens.peek()
        try:
            value = read_scalar(spelling)
        except ValueError as error:
            raise tokens.error(f"{quoted(spelling)} {error}", span) from None
        tokens.index += 1
        return Constant(value, span=span)

    def _parenthesised(self, span: Span) -> Step[Expr]:
        tokens = self._tokens
        fields: list[Expr] = []
        is_tuple = True
        for _ in tokens.items("("):
            fields.append((yield self.sequence()))
            is_tuple = len(fields) > 1 or tokens.peek() == ","
        return Tuple(tuple(fields), span=span) if is_tuple else fields[0]

    def _arguments(self, attrs: dict[str, Any] | None, *, are_notes: bool = False) -> Step[tuple[Expr, ...]]:
        """Attributes go into `attrs`, and are refused if that is None."""
        tokens, args = self._tokens, []
        self._descend()
        for _ in tokens.items("("):
            if tokens.words[tokens.index][:1] == "%" or not self._attributes.is_next():
                args.append((yield self._value()))
            elif attrs is None:
                raise tokens.error("only the call of an operator takes attributes")
            else:
                self._attributes.read_into(attrs, are_notes=are_notes)
        self._nesting -= 1
        return tuple(args)

    def _applied(self, build: Callable[[tuple[Expr, ...]], Expr]) -> Step[Expr]:
        return build((yield from self._arguments(None)))

    def _operator_call(self, span: Span) -> Step[Expr]:
        tokens, name = self._tokens, self._tokens.peek()
        tokens.index += 1
        if tokens.words[tokens.index] != "(":
            params = tuple(Var(operand.name, span=span) for operand in self._operators[name].operands)
            return Function(params, OpCall(name, params, span=span), span=span)
        attrs: dict[str, Any] = {}
        args = yield from self._arguments(attrs, are_notes=name in OPTIONAL_METADATA)
        attrs.pop("attrs_type_key", None)
        if name == "arange":
            return arange(args, attrs, self.metadata.is_literal, span)
        operator = self._operators[name]
        args = current_operands(operator, args, attrs, span)
        if self.scope.is_excerpt and args and keeps_type(operator):
            self._note_input_type(args[0])
        for weight in args[1:] if self.scope.is_excerpt and operator.weight_shape else ():
            self.scope.input_types.setdefault(weight, None)
        return OpCall(name, args, MappingProxyType(attrs) if attrs else NO_ATTRS, span=span)

    def _placed(self) -> Step[Expr]:
        tokens = self._tokens
        self._descend()
        tokens.expect("(")
        value: Expr = yield self._value()
        while tokens.accept(","):
            if tokens.peek() != ")" and not self._attributes.is_next():
                raise tokens.unexpected("an attribute")
            self._attributes.skip()
        tokens.expect(")")
        self._nesting -= 1
        return value

    def _lowered(self, name: str, span: Span) -> Step[Expr]:
        attrs: dict[str, Any] = {}
        args = yield from self._arguments(attrs, are_notes=True)
        node = lowered_form(name, args, attrs, span)
        if isinstance(node, Let):
            self.kills.add(node.var)
        return node

    def _reference_form(self, word: str, args: tuple[Expr, ...], span: Span) -> Expr:
        build, count = _REFERENCE_FORMS[word]
        if len(args) != count:
            raise self._tokens.error(f"`{word}` takes {count} operand(s), but got {len(args)}", span)
        return build(*args, span=span)

    def _construct(self, name: str, span: Span) -> Expr | Step[Expr]:
        field_count = self._linker.field_count(name, span)
        if field_count is None:
            known = [*self._operators, *self._linker.known_constructors(), *self.scope.variables]
            known += [*_REFERENCE_FORMS, *(f"@{each}" for each in self._linker.functions), "True", "False"]
            what = "constructor" if name[0].isupper() else "operator"
            if name.startswith(("memory.", "vm.")):
                message = f"{quoted(name)} works with compiled kernels; print the module before it is lowered"
                raise self._tokens.error(message, span)
            raise self._tokens.error(f"unknown {what} {quoted(name)}{did_you_mean(name, known)}", span)
        if self._tokens.peek() == "(":
            return self._applied(lambda args: Construct(name, args, span=span))
        params = tuple(Var(f"field{index}", span=span) for index in range(field_count))
        construct = Construct(name, params, span=span)
        return Function(params, construct, span=span) if params else construct

    def _if(self, span: Span) -> Step[Expr]:
        tokens = self._tokens
        tokens.expect("(")
        condition = yield self.sequence()
        tokens.expect(")")
        then = yield from self._block()
        tokens.expect("else")
        else_span = tokens.span()
        otherwise = yield self._if(else_span) if tokens.accept("if") else self._block()
        return If(condition, then, otherwise, span=span)

    def _match(self, span: Span) -> Step[Expr]:
        tokens, clauses = self._tokens, []
        complete = not tokens.accept("?")
        self._descend()
        scrutinee = yield self._expression()
        self._nesting -= 1
        tokens.expect("{")
        while not tokens.accept("}"):
            mark, bound = self.scope.mark(), list[Var]()
            pattern = self._binders.pattern(bound)
            self.scope.bind_all(bound)
            tokens.expect("=>")
            is_block = tokens.peek() == "{"
            clauses.append(Clause(pattern, (yield self._block() if is_block else self.sequence())))
            self.scope.leave(mark)
            if not (tokens.accept(",") or is_block or tokens.peek() == "}"):
                raise tokens.unexpected("`,` or `}`")
        return Match(scrutinee, tuple(clauses), complete, span=span)
