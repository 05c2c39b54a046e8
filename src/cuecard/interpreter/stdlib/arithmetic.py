"""Functions of numbers. Text that spells a number counts as one, and `nil` as 0."""

import math
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from functools import cmp_to_key, reduce

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.coerce import as_integer, as_list, as_number, finite, shown, to_number
from cuecard.interpreter.values.numbers import DECIMALS, as_written, is_short, number_capture, resolved
from cuecard.interpreter.values.operators import compare, read
from cuecard.interpreter.values.types import Utterance, Value, text
from cuecard.understanding.digits import read_number
from cuecard.understanding.locales import conventions

MAX_DIGITS = 20


@builtin()
def number(context: Environment, value: Value) -> float | None:
    """What a user typed follows their locale. Data does not, so that `"1.250"` from a file is the same for all."""
    value = resolved(value)
    typed = read_number(text(value).strip(), context.locale) if isinstance(value, Utterance) else None
    return to_number(value) if typed is None else typed


@builtin()
def round_(value: Value, digits: Value = 0) -> float:
    """Halves go away from zero, by the digits as written: 2.675 becomes 2.68."""
    exact, places = Fraction(str(as_number("round", value))), as_integer("round", digits)
    scale = Fraction(10) ** max(-400, min(places, 400))
    rounded = math.floor(abs(exact) * scale + Fraction(1, 2)) / scale * (-1 if exact < 0 else 1)
    return float(rounded) if places > 0 else finite(int(rounded))


@builtin()
def floor(value: Value) -> int:
    return math.floor(as_number("floor", value))


@builtin()
def ceil(value: Value) -> int:
    return math.ceil(as_number("ceil", value))


@builtin()
def abs_(value: Value) -> float:
    return abs(as_number("abs", value))


@builtin()
def rem(dividend: Value, divisor: Value) -> float:
    left, right = as_number("rem", dividend), as_number("rem", divisor)
    if not right:
        raise ScriptRuntimeError("`rem` cannot divide by zero")
    remainder = abs(left) % abs(right) * (-1 if left < 0 else 1)
    if isinstance(remainder, int) or abs(left / right) > 1e300:
        return remainder
    return as_written(remainder, DECIMALS.remainder, left, right)


@builtin()
def sum_(items: Value) -> float:
    numbers = [as_number("sum", item) for item in as_list("sum", items)]
    if all(isinstance(item, int) for item in numbers):
        return finite(sum(numbers))
    if all(map(is_short, numbers)):
        return finite(float(reduce(DECIMALS.add, (Decimal(str(item)) for item in numbers))))
    try:
        return math.fsum(numbers)
    except OverflowError:
        return finite(math.inf)


@builtin()
def min_(first: Value, second: Value = None) -> Value:
    return min(_candidates(first, second), key=cmp_to_key(compare), default=None)


@builtin()
def max_(first: Value, second: Value = None) -> Value:
    return max(_candidates(first, second), key=cmp_to_key(compare), default=None)


def _candidates(first: Value, second: Value) -> list[Value]:
    items = first if isinstance(first, list) and second is None else [first, second]
    return [resolved(item) for item in items if item is not None]


@builtin()
def format_number(context: Environment, value: Value, digits: Value = None) -> str:
    from babel.numbers import parse_pattern

    number, locale = Decimal(str(as_number("format_number", value))), conventions(context.locale)
    pattern = parse_pattern(locale.decimal_formats[None].pattern)  # a copy, since the locale's own is shared
    if digits is not None:
        if not 0 <= (places := as_integer("format_number", digits)) <= MAX_DIGITS:
            raise ScriptRuntimeError(f"`format_number` shows from 0 to {MAX_DIGITS} decimals, not {places}")
        number, pattern.frac_prec = _rounded(number, places), (places, places)
    with localcontext(DECIMALS):
        return str(pattern.apply(number, locale, decimal_quantization=False))


@builtin()
def format_money(context: Environment, amount: Value, currency: Value = None) -> str:
    """Without a currency, that of an `[amount_of_money]` serves."""
    from babel.numbers import format_currency, get_currency_precision, is_currency

    if currency is None:
        currency = read(read(number_capture(amount), "extra"), "currency")
    if not is_currency(code := text(currency).upper()):
        raise ScriptRuntimeError(f'`format_money` needs the code of a currency, such as "USD", not {shown(currency)}')
    number = _rounded(Decimal(str(as_number("format_money", amount))), get_currency_precision(code))
    with localcontext(DECIMALS):
        return format_currency(number, code, locale=conventions(context.locale))


def _rounded(number: Decimal, places: int) -> Decimal:
    """Halves go away from zero, as in `round`, and a zero loses its sign."""
    rounded = number.quantize(Decimal(f"1e-{places}"), ROUND_HALF_UP, DECIMALS)
    return rounded.copy_abs() if rounded.is_zero() else rounded
