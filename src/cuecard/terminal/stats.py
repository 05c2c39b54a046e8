"""A report as tables in a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cuecard.insights.figures import OUTCOMES, Figures, FrequentText, Report, Spending, Waits
from cuecard.text import one_line

_SPENDING = ("Requests", "Prompt", "Cached", "Completion", "Cost")
PIPED_WIDTH = 200


def print_report(report: Report) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    period = f"{report.since[:16]} to {report.until[:16]}".replace("T", " ")
    console.print(Text(one_line(f"{report.bot or 'This store'}, from {period} ({report.timezone})"), "bold"))
    if not (report.conversations or report.model_requests):
        console.print("No conversation began in this period. For a longer one, give --since 30d or --since all.")
        return
    for table in _tables(report):
        if table.row_count:
            console.print()
            console.print(table)


def _tables(report: Report) -> Iterable[Table]:
    outcomes = [(_label(name), _with_share(getattr(report, name), report.conversations)) for name in OUTCOMES]
    yield _table(["Conversations", f"{report.conversations:,}"], outcomes)
    yield _table(["Service", ""], _service(report), texts=2)
    if report.by:
        columns = [_label(report.by), "Since", "All", *map(_label, OUTCOMES), "Requests", "Cost"]
        rows = [(one.key[:10] or "unknown", one.since[:16].replace("T", " "), *_totals(one)) for one in report.groups]
        yield _table(columns, rows, texts=2)
    for funnel in report.funnels:
        steps = ("reached", "answered", "asked_again", "corrected", "cancelled", "left")
        questions = [(one.question, *(getattr(one, step) for step in steps)) for one in funnel.questions]
        yield _table([f"Dialog {funnel.dialog}", *map(_label, steps)], questions)
    replies = [(one.text, one.question or "", *_where(one)) for one in report.not_understood]
    yield _table(
        [f"Not understood ({report.not_understood_count:,})", "Question", "Latest in", "Times"], replies, texts=3
    )
    searches = [(one.text, *_where(one)) for one in report.no_article]
    yield _table([f"No article found ({report.no_article_count:,})", "Latest in", "Times"], searches, texts=2)
    models = [(one.model or "(unnamed)", *_spending(one)) for one in report.models]
    yield _table(["Model", *_SPENDING], [*models, ("All", *_spending(report))] if len(models) > 1 else models)
    conversations = [(one.conversation, *_spending(one)) for one in report.usage_by_conversation]
    yield _table(["Most tokens", *_SPENDING], conversations)


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> Table:
    """The first `texts` columns hold text, which is shown as it is, and the others figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, name in enumerate(columns):
        table.add_column(Text(one_line(name)), justify="left" if number < texts else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else one_line(str(cell))) for cell in row))
    return table


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _with_share(count: int, total: int) -> str:
    return f"{count:,} {count / (total or 1):5.0%}"


def _service(figures: Figures) -> list[tuple[str, str]]:
    return [
        ("Ratings", f"{figures.ratings.up:,} up, {figures.ratings.down:,} down"),
        ("Wait for a first reply", _wait(figures.first_reply_seconds)),
        ("Wait for an operator", _wait(figures.operator_wait_seconds)),
        ("Transferred", f"{figures.transferred:,}, of which {figures.transfers_timed_out:,} timed out"),
    ]


def _wait(waits: Waits) -> str:
    if not waits.count:
        return "none"
    return f"median {waits.median:,.1f} s, 90% within {waits.p90:,.1f} s, longest {waits.longest:,.1f} s"


def _totals(figures: Figures) -> list[object]:
    return [
        figures.conversations,
        *(getattr(figures, name) for name in OUTCOMES),
        figures.model_requests,
        _cost(figures),
    ]


def _where(text: FrequentText) -> tuple[str, int]:
    return text.examples[0].conversation, text.count


def _spending(spent: Spending) -> tuple[object, ...]:
    about = "about " if spent.estimated_requests else ""
    tokens = spent.prompt_tokens, spent.cached_tokens, spent.completion_tokens
    return spent.model_requests, *(f"{about if count else ''}{count:,}" for count in tokens), _cost(spent)


def _cost(spent: Spending) -> str:
    if spent.cost is None:
        return "unknown" if spent.model_requests else ""
    if 0 < spent.cost < 0.0001 and not spent.unpriced_requests:
        return "under $0.0001"
    amount = f"${spent.cost:,.2f}" if spent.cost >= 1 else f"${spent.cost:.4f}"
    return f"{amount} + unknown" if spent.unpriced_requests else amount
