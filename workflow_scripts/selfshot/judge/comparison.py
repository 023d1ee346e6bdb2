"""Whether an answer is the expected one. This runs outside the sandbox, on plain data."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

TOLERANCE, RELATIVE_TOLERANCE = Decimal("1e-5"), Decimal("1e-6")
_INTEGER = re.compile(r"[-+]?[0-9]+")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]{1,3})?")


def same_output(expected: str, actual: str) -> bool:
    """Compare token by token, ignoring case: integers exactly, decimals within the tolerance."""
    wanted = expected.lower().split()
    given = actual.lower().split(maxsplit=len(wanted))
    return len(wanted) == len(given) and (wanted == given or all(map(_same_token, wanted, given)))


def _same_token(expected: str, actual: str) -> bool:
    if expected == actual:
        return True
    tokens = expected, actual
    if all(map(_INTEGER.fullmatch, tokens)) or not all(len(t) < 999 and _NUMBER.fullmatch(t) for t in tokens):
        return False
    wanted, given = map(Decimal, tokens)  # a float would lose a long number's end
    return abs(wanted - given) <= (TOLERANCE if _INTEGER.fullmatch(expected) else _tolerance(wanted, given))


def _tolerance(expected: Decimal, actual: Decimal) -> Decimal:
    """Relative for a large decimal. Whole numbers that a float holds exactly differ by no rounding."""
    if not (expected.is_finite() and actual.is_finite()):
        return TOLERANCE
    whole = abs(expected) < 2**53 and all(number == number.to_integral() for number in (expected, actual))
    return TOLERANCE if whole else max(TOLERANCE, RELATIVE_TOLERANCE * abs(expected))


def same_json(expected: Any, actual: Any) -> bool:
    """Compare with a value that was stored as JSON, which has no tuples, sets or keys but strings."""
    if isinstance(expected, list):
        return (
            isinstance(actual, list | tuple)
            and len(expected) == len(actual)
            and all(map(same_json, expected, actual))
        )
    if isinstance(expected, dict) and isinstance(actual, dict):
        keyed = {str(key): value for key, value in actual.items()}
        return expected.keys() == keyed.keys() and all(same_json(expected[key], keyed[key]) for key in keyed)
    if isinstance(expected, float) and isinstance(actual, int | float):
        return _close(expected, actual, float(_tolerance(Decimal(expected), Decimal(actual))), 0)
    if isinstance(actual, float):
        return _close(expected, actual, float(TOLERANCE), 0)
    return bool(expected == actual)


def same_value(expected: Any, actual: Any, atol: float) -> bool:
    """Compare as EvalPlus does: by `==`, or as numpy.allclose if floats are expected."""
    if expected == actual:
        return True
    wanted, given = (value if isinstance(value, list | tuple) else [value] for value in (expected, actual))
    if not atol and not all(isinstance(number, float) for number in wanted):
        return False
    return (
        type(expected) is type(actual)
        and len(wanted) == len(given)
        and all(_close(left, right, atol or 1e-6, 1e-7) for left, right in zip(wanted, given, strict=True))
    )


def _close(expected: Any, actual: Any, atol: float, rtol: float) -> bool:
    if not all(isinstance(number, int | float) for number in (expected, actual)):
        return False
    try:
        return bool(abs(Fraction(expected) - Fraction(actual)) <= atol + rtol * abs(expected))
    except (OverflowError, ValueError):  # infinite, or not a number
        return type(expected) is type(actual) is float and str(expected) == str(actual)
