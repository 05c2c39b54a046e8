"""Working out a report from the stored facts."""

from bisect import bisect_left
from collections import Counter
from datetime import UTC
from itertools import accumulate
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from cuecard.errors import UsageError
from cuecard.insights import periods, prices
from cuecard.insights.figures import (
    OUTCOMES,
    ConversationSpending,
    Example,
    Figures,
    FrequentText,
    Funnel,
    FunnelQuestion,
    Group,
    ModelSpending,
    Ratings,
    Report,
    Waits,
)
from cuecard.storage.conversations import Owner
from cuecard.storage.database import Connection, Database
from cuecard.storage.facts import SLOT_SECONDS, MissKind, Step, Transfer, queries
from cuecard.storage.facts.queries import Selection, UsageSum
from cuecard.understanding.timezones import check_zone, find_zone

EXAMPLES = 5
_UNKNOWN_QUESTION = ("(unknown)", 0, "(unknown)")
_STEP_NAMES = [(step.value, str(step.name).lower()) for step in Step]


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    since: Annotated[str, Meta(description="An age such as 7d, a date, or `all`.")] = "7d"
    until: Annotated[str, Meta(description="An age, or a date, which is included.")] | None = None
    by: Literal["day", "version"] | None = None
    timezone: Annotated[str, Meta(description="That of dates and days. By default it is the bot's, or UTC.")] | None = (
        None
    )
    limit: Annotated[int, Meta(ge=0, le=10**9, description="The length of the lists of texts and conversations.")] = 20


def report(database: Database, owner: Owner, query: Query, now: float) -> Report:
    """This blocks, but holds up no turn."""
    check_zone(query.timezone, UsageError)
    with database.snapshot() as connection:
        zone = find_zone(query.timezone or queries.timezone_of(connection, owner.name)) or UTC
        bots = queries.names_of(connection, owner)
        if query.since == "all":
            start = queries.first_time(connection, bots) or int(now)
            start -= start % SLOT_SECONDS
        else:
            start = periods.read_time("since", query.since, now, zone)
        stop = int(now) + 1
        if query.until is not None:
            stop = periods.read_time("until", query.until, now, zone, end_of_day=True)
        if stop <= start and query.since != "all":
            raise UsageError(f"the period would begin at {periods.shown(start, zone)}, which is not before its end")
        selection = Selection(bots, start, stop)
        parts = []
        if query.by == "day":
            parts = [
                (day, replace(selection, start=first, stop=end)) for day, first, end in periods.days(start, stop, zone)
            ]
        elif query.by == "version":
            spans = sorted(queries.versions(connection, selection).items(), key=lambda item: item[1])
            parts = [(version, Selection(bots, first, last + 1, version)) for version, (first, last) in spans]
        reader = _Reader(connection, owner.name, int(now), query.limit)
        since, until = periods.shown(start, zone), periods.shown(stop, zone)
        whole = Report(bot=owner.name, since=since, until=until, timezone=str(zone), by=query.by)
        reader.fill(whole, selection)
        for key, part in parts:
            whole.groups.append(group := Group(key=key, since=periods.shown(part.start, zone)))
            reader.fill(group, part)
    for figures, usage, by_conversation in reader.usage:  # PostgreSQL would end a transaction that idles for this
        _add_spending(figures, usage, by_conversation)
    return whole


class _Reader:
    def __init__(self, connection: Connection, bot: str, now: int, limit: int) -> None:
        self._connection, self._now, self._limit = connection, now, limit
        self._questions = queries.questions(connection, bot)
        self.usage: list[tuple[Figures, list[UsageSum], dict[str, list[UsageSum]]]] = []
        """What has been read for each set of figures, and has yet to be priced."""

    def fill(self, figures: Figures, selection: Selection) -> None:
        connection = self._connection
        self._add_visits(figures, selection)
        figures.ratings = Ratings(**queries.ratings(connection, selection))
        figures.first_reply_seconds = _waits(queries.waits(connection, selection, "first_reply"))
        if figures.transferred:
            figures.operator_wait_seconds = _waits(queries.waits(connection, selection, "operator_wait"))
        figures.not_understood_count = queries.count_misses(connection, selection, "not_understood")
        figures.not_understood = self._frequent(selection, "not_understood")
        figures.no_article_count = queries.count_misses(connection, selection, "no_article")
        figures.no_article = self._frequent(selection, "no_article")
        by_conversation = queries.usage_by_conversation(connection, selection, self._limit) if self._limit else {}
        self.usage.append((figures, queries.usage(connection, selection), by_conversation))

    def _add_visits(self, figures: Figures, selection: Selection) -> None:
        outcomes, transfers, steps = Counter[str](), Counter[int](), Counter[tuple[str, int]]()
        for funnel, outcome, transfer, count in queries.visits(self._connection, selection, self._now):
            outcomes[outcome] += count
            transfers[transfer] += count
            counted = ~Step.LEFT.value if outcome in ("ongoing", "with_operator") else -1
            for question, taken in msgspec.json.decode(funnel).items():
                steps[question, taken & counted] += count
        figures.conversations = outcomes.total()
        for outcome in OUTCOMES:
            setattr(figures, outcome, outcomes[outcome])
        figures.transferred = transfers.total() - transfers[Transfer.NONE]
        figures.transfers_timed_out = transfers[Transfer.TIMED_OUT]
        figures.funnels = self._funnels(steps)

    def _funnels(self, steps: Counter[tuple[str, int]]) -> list[Funnel]:
        """The busiest dialog comes first, and its questions are in the order of the script."""
        totals: dict[str, Counter[str]] = {}
        for (id, taken), count in steps.items():
            totals.setdefault(id, Counter()).update({name: count for step, name in _STEP_NAMES if taken & step})
        funnels: dict[str, Funnel] = {}
        for (dialog, _, wording), id in sorted((self._questions.get(id, _UNKNOWN_QUESTION), id) for id in totals):
            funnels.setdefault(dialog, Funnel(dialog, [])).questions.append(FunnelQuestion(wording, **totals[id]))
        return sorted(funnels.values(), key=lambda funnel: -max(one.reached for one in funnel.questions))

    def _frequent(self, selection: Selection, kind: MissKind) -> list[FrequentText]:
        counts = queries.frequent_misses(self._connection, selection, kind, self._limit) if self._limit else []
        examples: dict[int, list[queries.MissExample]] = {fingerprint: [] for fingerprint, *_ in counts}
        for batch in queries.batches(list(examples)):
            for example in queries.miss_examples(self._connection, selection, kind, batch, EXAMPLES):
                examples[example.fingerprint].append(example)
        found = []
        for fingerprint, count, conversations in counts:
            latest = examples[fingerprint][0]
            dialog, _, wording = self._questions.get(latest.question, (None, 0, None))
            places = [Example(one.conversation, one.action) for one in examples[fingerprint]]
            found.append(FrequentText(latest.said, count, conversations, dialog, wording, places))
        return found


def _waits(counts: list[tuple[int, int]]) -> Waits:
    """A percentile is the shortest wait that so many of them did not exceed."""
    if not counts:
        return Waits()
    running = list(accumulate(count for _, count in counts))

    def percentile(percent: int) -> float:
        return counts[bisect_left(running, running[-1] * percent / 100)][0] / 1000

    return Waits(running[-1], percentile(50), percentile(90), percentile(100))


def _add_spending(figures: Figures, usage: list[UsageSum], by_conversation: dict[str, list[UsageSum]]) -> None:
    prices.add_up(figures, usage)
    for model in {one.model for one in usage}:
        figures.models.append(of_model := ModelSpending(model))
        prices.add_up(of_model, (one for one in usage if one.model == model))
    for id, sums in by_conversation.items():
        figures.usage_by_conversation.append(of_conversation := ConversationSpending(id))
        prices.add_up(of_conversation, sums)
    figures.models.sort(key=lambda one: (-one.tokens, one.model))
    figures.usage_by_conversation.sort(key=lambda one: (-one.tokens, one.conversation))
