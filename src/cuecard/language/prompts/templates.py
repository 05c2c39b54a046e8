"""Liquid, set up to keep a template's own text apart from the values written into it. Slow to import."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial
from time import thread_time
from typing import Any, TextIO, cast

from dateutil.parser import ParserError, parse
from liquid import BoundTemplate, Environment, Node, RenderContext, Token, TokenStream, Undefined
from liquid.builtin.content import ContentNode, Literal
from liquid.builtin.output import Output, OutputNode
from liquid.exceptions import LiquidError
from liquid.filter import with_context
from liquid.token import TOKEN_EXPRESSION

from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.language.prompts.outlines import GAP, MAX_CHARACTERS, OutlineBuffer, TemplateError, as_text, pieces
from cuecard.understanding.timezones import in_zone

MAX_ITERATIONS = 100_000
MAX_SECONDS = 5
"""Of processor time, since each pass of a loop may filter a long list."""


class _Content(ContentNode):
    def render_to_output(self, context: RenderContext, buffer: TextIO) -> int:
        return sum(map(buffer.write, pieces(self.text, cast(Sequence[Any], context.globals[GAP]))))


class _Value(OutputNode):
    def render_to_output(self, context: RenderContext, buffer: TextIO) -> int:
        return buffer.write(_text(self.expression.evaluate(context)))


class _Literal(Literal):
    node_class = _Content


class _Output(Output):
    node_class = _Value


class _Environment(Environment):
    loop_iteration_limit = MAX_ITERATIONS
    output_stream_limit = MAX_CHARACTERS
    local_namespace_limit = 4 * MAX_CHARACTERS


class _Context(RenderContext):
    started: float
    max_seconds: float
    now: datetime

    def filter(self, name: str, token: Token | None) -> Callable[..., object]:
        function = super().filter(name, token)

        def bounded(*values: object, **options: object) -> object:
            if any(isinstance(value, range) and len(value) > MAX_ITERATIONS for value in values):
                raise LiquidError(f"a range has more than {MAX_ITERATIONS:,} items", token=token)
            if _added(name, values) > MAX_CHARACTERS:
                raise LiquidError(f"`{name}` would write more than {MAX_CHARACTERS:,} characters", token=token)
            if thread_time() - self.started > self.max_seconds:
                raise LiquidError(f"its filters computed for more than {self.max_seconds} s", token=token)
            return function(*values, **options)

        return bounded


def _added(filter: str, values: Sequence[object]) -> int:
    """How much text a filter puts in, if it is one of the two that repeat their argument."""
    match filter, values:
        case "replace", [whole, old, new]:
            return str(whole).count(str(old)) * len(str(new))
        case "join", [Sized() as items, separator]:
            return len(items) * len(str(separator))
    return 0


class _Globals(dict[str, Any]):
    """Reads a binding only when the template names it."""

    bindings: Mapping[str, Any]

    def __missing__(self, name: str) -> Any:
        return self.bindings[name]


def _text(value: object) -> str:
    return str(value) if isinstance(value, Undefined | range) else as_text(value)


@with_context
def _date(value: object, layout: object, *, context: _Context) -> str:
    """Liquid's own filter would use the clock and the zone of the server."""
    written, zone = _text(value), context.now.tzinfo or UTC
    if isinstance(layout, Undefined):
        return written
    if written in ("now", "today"):
        time = context.now
    elif isinstance(value, int) or written.isdecimal():
        time = datetime.fromtimestamp(int(written), zone)
    else:
        try:
            time = in_zone(parse(written, default=datetime.fromordinal(context.now.toordinal())), zone)
        except ParserError:
            return written
    return str(int(time.timestamp())) if layout == "%s" else time.strftime(str(layout))


_environment = _Environment()
_environment.add_filter("date", _date)
_environment.add_tag(_Literal)
_environment.add_tag(_Output)
_environment.add_filter("json", lambda value: as_text([None if isinstance(value, Undefined) else value])[1:-1])
for _tag in ("include", "render", "ifchanged"):
    del _environment.tags[_tag]


def _parse_with_place(parse_tag: Callable[[TokenStream], Node], stream: TokenStream) -> Node:
    """Liquid gives no place to the end of an expression or of the text, so the unfinished tag is blamed."""
    opening = stream.current
    try:
        return parse_tag(stream)
    except LiquidError as error:
        if not error.token or error.token.start_index < 0:
            error.token = opening
        raise


for _parser in _environment.tags.values():
    _parser.parse = partial(_parse_with_place, _parser.parse)  # type: ignore[method-assign]


@contextmanager
def _as_script_error() -> Iterator[None]:
    try:
        yield
    except LiquidError as error:
        if not (token := error.token) or token.start_index < 0:
            raise ScriptRuntimeError(f"in the prompt's text: {error.message}") from None
        line = token.source.count("\n", 0, token.start_index) + 1
        message = f"in the prompt's text, line {line}: {error.message}"
        raise TemplateError(message, token.source, token.start_index) from None
    except (ArithmeticError, LookupError, OSError, RecursionError, TypeError, ValueError) as error:  # from filters
        raise ScriptRuntimeError(f"in the prompt's text: {error}") from None


@lru_cache(maxsize=256)
def _parse(source: str) -> tuple[BoundTemplate, frozenset[str]]:
    for token in _environment.tokenizer()(source):
        if token.kind == TOKEN_EXPRESSION and GAP in token.value:
            raise LiquidError("`#{...}` cannot stand inside a Liquid tag; name the variable there", token=token)
    template = _environment.from_string(source)
    analysis = template.analyze()
    for name, spans in analysis.filters.items():
        if name not in _environment.filters:
            token = Token(TOKEN_EXPRESSION, name, spans[0].index, source)
            raise LiquidError(f"unknown filter `{name}`{did_you_mean(name, _environment.filters)}", token=token)
    return template, frozenset(analysis.globals)


def variables(source: str) -> frozenset[str]:
    with _as_script_error():
        return _parse(source)[1]


def render(
    source: str,
    values: Sequence[Any],
    bindings: Mapping[str, Any],
    buffer: OutlineBuffer,
    max_seconds: float = MAX_SECONDS,
    now: datetime | None = None,
) -> None:
    names = _Globals({GAP: values})
    names.bindings = bindings
    with _as_script_error():
        template = _parse(source)[0]
        context = _Context(template, globals=names)
        context.started, context.max_seconds = thread_time(), max_seconds
        context.now = now or datetime.now(UTC)
        template.render_with_context(context, cast(TextIO, buffer))
