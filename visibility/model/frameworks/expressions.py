"""The JMESPath expressions in a declaration, with the two functions that JMESPath lacks."""

import math
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.functions import Functions, signature
from jmespath.parser import ParsedResult


class _Functions(Functions):
    @signature({"types": ["number", "null"], "variadic": True})
    def _func_product(self, *factors: float | None) -> float:
        """Multiplies. An absent count is 1, as nearly everywhere in Kubernetes."""
        return math.prod(factor for factor in factors if factor is not None)

    @signature({"types": ["array", "null"]}, {"types": ["string"]})
    def _func_named(self, items: list[Any] | None, name: str) -> Any:
        """The item with this name. A filter cannot refer to anything outside its list."""
        return next((i for i in items or () if isinstance(i, dict) and i.get("name") == name), None)


_FUNCTIONS = _Functions()


@lru_cache(maxsize=1024)
def compiled(expression: str) -> ParsedResult:
    """Raises ValueError."""
    try:
        parsed = jmespath.compile(expression)
        # An unknown function or a wrong number of arguments shows only when it is called.
        _check_calls(dict(parsed.parsed))
    except (ValueError, RecursionError) as error:
        problem = str(error).splitlines()[0].rstrip(":")
        raise ValueError(f"{expression[:80]!r} is not JMESPath: {problem}") from None
    return parsed


def _check_calls(node: dict[str, Any]) -> None:
    if node["type"] == "function_expression":
        name, given = node["value"], len(node["children"])
        if (function := _Functions.FUNCTION_TABLE.get(name)) is None:
            raise ValueError(f"there is no function {name}()")
        wanted = function["signature"]
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise ValueError(f"{name}() takes {len(wanted)} arguments")
    for child in node["children"]:
        if isinstance(child, dict):
            _check_calls(child)


def evaluate(expression: str, document: object) -> Any:
    """Raises ValueError if the document has other types than the expression needs."""
    try:
        return compiled(expression).search(document, jmespath.Options(custom_functions=_FUNCTIONS))
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot evaluate {expression[:80]!r}: {str(error)[:200]}") from None


def holds(expression: str, document: object) -> bool:
    """Whether the result is true by JMESPath's rule, in which 0 is true and an empty list not."""
    result = evaluate(expression, document) if expression else None
    return bool(result) or (result == 0 and result is not False)
