"""Figures as Markdown tables. They are kept under names of the form `scenario target figure`."""

from benchmarks.plan import BOUNDS, OURS, PEERS, RACES, REFERENCES


def tables(figures):
    columns = OURS | PEERS | REFERENCES
    raced = {race: row for race in RACES if (row := _row(figures, race))}
    values = [[race.work, *(_number(row.get(target)) for target in columns)] for race, row in raced.items()]
    made = [
        _table(["Work", "Best peer", "Goal", *OURS.values()], [_ratios(race, row) for race, row in raced.items()]),
        _table(["Work", *columns.values()], values),
        _table(["Work", "Figure", "Against", "Figure", "Ratio", "Limit"], [_bound(figures, one) for one in BOUNDS]),
    ]
    return "\n\n".join(filter(None, made))


def _row(figures, race):
    """Each target's figure. A bot stands for Cuecard where the Python agent does not run."""
    row = {target: figures.get(f"{race.scenario} {target} {race.figure}") for target in [*OURS, *PEERS, *REFERENCES]}
    row["cuecard"] = row["cuecard"] or figures.get(f"{race.scenario} bot {race.figure}")
    return {target: figure for target, figure in row.items() if figure}


def _ratios(race, row):
    costs = {target: 1 / figure if race.figure == "rate" else figure for target, figure in row.items()}
    if not (best := min(costs.keys() & PEERS, key=costs.get, default=None)):
        return None
    cells = [race.work, PEERS[best], " and ".join(f"{goal:.2g}x" for goal in (race.goal, race.plain_goal) if goal)]
    for target in OURS:
        ratio, goal = (
            costs[best] / costs.get(target, 1),
            race.goal if target == "cuecard" else race.plain_goal or race.goal,
        )
        cells.append(_verdict(ratio, ratio >= goal) if target in costs else "")
    return cells


def _bound(figures, bound):
    if not ((figure := figures.get(bound.figure)) and (base := figures.get(bound.base))):
        return None
    verdict = _verdict(figure / base, not bound.limit or figure / base <= bound.limit)
    return [
        bound.work,
        _number(figure),
        bound.against,
        _number(base),
        verdict,
        f"{bound.limit}x" if bound.limit else "",
    ]


def _verdict(ratio, met):
    return f"{ratio:.{1 if ratio >= 2 else 2}f}x" + ("" if met else " (missed)")


def _number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _table(head, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in [head, *filter(None, rows)]]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) if lines[1:] else ""
