"""Evaluates the part of CEL that kubelet expressions use: arithmetic, comparisons, conditions and string tests.

The CEL libraries on PyPI bring large native dependencies, for a few operators.
"""

import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

Variables = Mapping[str, int | str]
Program = Callable[[Variables], Any]

MAX_TOKENS = 400
MAX_REPEATS = 5
_UNLIKE_RE2 = re.compile(r"\)[*+{]|\[\[|\[:|--|&&|\|\||~~")
_TOKEN = re.compile(
    r"""\s*(?://[^\n]*|([0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?|\w+|"[^"\\]*"|'[^'\\]*'|&&|\|\||[<>=!]=|\S))""", re.ASCII
)
# From the loosest binding to the tightest.
_PRECEDENCE = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "/", "%"))


class ExpressionError(Exception):
    """The expression is not valid, or uses a part of CEL that is not implemented here."""


def _divide(left: Any, right: Any) -> Any:
    """Whole numbers are divided towards zero, where Python would round down."""
    if isinstance(left, float):
        return left / right
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def checked(left: Any, right: Any) -> Any:
        if type(left) is not type(right):
            raise TypeError("CEL does not mix types in arithmetic")
        return operation(left, right)

    return checked


def _extreme(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    # Karpenter's min and max take two numbers, and give a decimal if either is one.
    return lambda left, right: choose(left, right) if type(left) is type(right) else float(choose(left, right))


def _matches(text: str, pattern: str) -> bool:
    """Refuse the patterns on which Python, unlike CEL's RE2, could backtrack for hours or read a class differently."""
    if _UNLIKE_RE2.search(pattern) or sum(map(pattern.count, "*+?{")) > MAX_REPEATS:
        raise ValueError("its regular expression is too complex")
    return re.search(pattern, text) is not None


_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(_divide),
    "%": _arithmetic(lambda left, right: left - _divide(left, right) * right),
}
# A method is called with its receiver as the first argument.
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "min": _extreme(min),
    "max": _extreme(max),
    "int": int,
    "double": float,
    "size": len,
    "startsWith": lambda text, start: str.startswith(text, start),
    "endsWith": lambda text, end: str.endswith(text, end),
    "contains": lambda text, part: part in text,
    "matches": _matches,
}


def evaluate(expression: str, variables: Variables) -> int:
    """Return the result without its fraction, as `EvaluateExpression` does. Raise ExpressionError."""
    try:
        result = _compiled(expression)(variables)
    except KeyError as error:
        raise ExpressionError(f"{error} is not known") from None
    except (ArithmeticError, TypeError, ValueError, RecursionError, re.error) as error:
        raise ExpressionError(str(error)) from None
    if type(result) not in (int, float) or not 0 <= result < 2**63:
        raise ExpressionError(f"it gives {result!r}")
    return int(result)


@lru_cache(maxsize=256)
def _compiled(expression: str) -> Program:
    tokens = [token for token in _TOKEN.findall(expression.strip()) if token]
    if len(tokens) > MAX_TOKENS:
        raise ValueError("it is too long")
    parser = _ExpressionParser(tokens)
    program = parser.conditional()
    parser.expect("")
    return program


class _ExpressionParser:
    """Each method reads one level of CEL's grammar, and returns the function that evaluates it."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens[::-1]

    def _peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _next(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _accept(self, token: str) -> bool:
        return self._peek() == token and self._next() == token

    def expect(self, token: str) -> None:
        if not self._accept(token):
            raise ValueError(f"{self._peek()!r} was not expected" if self._tokens else "it ends too soon")

    def conditional(self) -> Program:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        if_true = self._binary(0)
        self.expect(":")
        if_false = self.conditional()
        return lambda variables: if_true(variables) if condition(variables) else if_false(variables)

    def _binary(self, level: int) -> Program:
        if level == len(_PRECEDENCE):
            return self._unary()
        program = self._binary(level + 1)
        while self._peek() in _PRECEDENCE[level]:
            program = _combined(self._next(), program, self._binary(level + 1))
        return program

    def _unary(self) -> Program:
        if self._accept("-"):
            return _call(operator.neg, [self._unary()])
        if self._accept("!"):
            return _call(operator.not_, [self._unary()])
        program = self._primary()
        while self._accept("."):
            method = _FUNCTIONS[self._next()]
            self.expect("(")
            program = _call(method, [program, *self._arguments(")")])
        return program

    def _primary(self) -> Program:
        if self._accept("("):
            program = self.conditional()
            self.expect(")")
            return program
        if self._accept("["):
            return _call(lambda *items: items, self._arguments("]"))
        token = self._next()
        if token.isidentifier() and token not in ("true", "false"):
            if self._accept("("):
                return _call(_FUNCTIONS[token], self._arguments(")"))
            return operator.itemgetter(token)
        value = _literal(token)
        return lambda _: value

    def _arguments(self, closing: str) -> list[Program]:
        arguments: list[Program] = []
        while not self._accept(closing):
            if arguments:
                self.expect(",")
            arguments.append(self.conditional())
        return arguments


def _literal(token: str) -> object:
    if token in ("true", "false"):
        return token == "true"
    if len(token) > 1 and token[0] in "'\"":
        return token[1:-1]
    if token[-1:].isdecimal():
        return int(token) if token.isdecimal() else float(token)
    raise ValueError(f"{token!r} was not expected" if token else "it ends too soon")


def _call(function: Callable[..., Any], arguments: list[Program]) -> Program:
    return lambda variables: function(*[each(variables) for each in arguments])


def _combined(symbol: str, left: Program, right: Program) -> Program:
    if symbol == "&&":
        return lambda variables: left(variables) and right(variables)
    if symbol == "||":
        return lambda variables: left(variables) or right(variables)
    return _call(_OPERATORS[symbol], [left, right])
