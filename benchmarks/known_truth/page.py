"""The parts of docs/coverage.md that hold figures. Each stands between `<!-- name -->` and `<!-- end -->`."""

import re
from collections import defaultdict

from known_truth.study import STUDIES

_HEADINGS = {"12": "12 unequal", "8": "8 unequal"}
_PART = re.compile(r"<!-- (?P<name>\w+) -->\n.*?<!-- end -->", re.DOTALL)


def filled(text, runs):
    """The page with every part made anew."""
    parts = tables(runs) | {"verdict": _verdict(runs), "replicates": _replicates(runs)}
    if lacking := parts.keys() - set(_PART.findall(text)):
        raise ValueError(f"The page has no place for {', '.join(sorted(lacking))}.")
    return _PART.sub(lambda found: f"<!-- {found['name']} -->\n\n{parts[found['name']]}\n\n<!-- end -->", text)


def tables(runs):
    """Each table's text, from the runs by study and design."""
    figures = defaultdict(lambda: defaultdict(dict))
    for (_, design), run in runs.items():
        for row, cell in run.cells.items():
            figures[row.table][row.title][design] = _figure(cell) if row.allows(cell) else f"**{_figure(cell)}**"
    return {name: _by_design(name.capitalize(), own) for name, own in figures.items()}


def _verdict(runs):
    cells = [(row, design, cell) for (_, design), run in runs.items() for row, cell in run.cells.items()]
    outside = [
        [f"{row.table.capitalize()}: {row.title}", _heading(design), _figure(cell)]
        for row, design, cell in cells
        if not row.allows(cell)
    ]
    if not outside:
        return f"All {len(cells)} figures lie inside their bands."
    text = f"Of the {len(cells)} figures, {len(cells) - len(outside)} lie inside their bands. These do not:"
    return f"{text}\n\n{_table(['Row', 'Design', 'Per cent'], outside)}"


def _replicates(runs):
    counts = defaultdict(dict)
    for (name, design), run in runs.items():
        counts[f"`{name}`"][design] = f"{run.replicates:,} ({run.refused})" if run.refused else f"{run.replicates:,}"
    minutes = sum(run.seconds for run in runs.values()) / 60
    return f"{_by_design('Study', counts)}\n\nThe run took {minutes:.0f} minutes of processor time."


def _by_design(corner, rows):
    """A table with a column for each design. `rows` has each title's texts by design."""
    used = {design for texts in rows.values() for design in texts}
    designs = [own for own in dict.fromkeys(own for study in STUDIES.values() for own in study.designs) if own in used]
    body = [[title, *(texts.get(design, "") for design in designs)] for title, texts in rows.items()]
    return _table([corner, *map(_heading, designs)], body)


def _table(head, body):
    first, *rest = ("| " + " | ".join(text.replace("|", r"\|") for text in line) + " |" for line in (head, *body))
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def _heading(design):
    return _HEADINGS.get(design, design.capitalize())


def _figure(cell):
    return f"{100 * cell.mean:.1f} ± {100 * cell.error:.1f}"
