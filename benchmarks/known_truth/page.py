"""The tables of docs/coverage.md."""

from collections import defaultdict

from known_truth.study import STUDIES

_HEADINGS = {"12": "12 unequal", "8": "8 unequal"}


def tables(runs):
    """Each table's text, from the runs by study and design."""
    rows = defaultdict(lambda: defaultdict(dict))
    for (_, design), run in runs.items():
        for row, cell in run.cells.items():
            rows[row.table][row][design] = cell
    return {name: _table(name, own) for name, own in rows.items()}


def _table(name, rows):
    used = {design for cells in rows.values() for design in cells}
    designs = [own for own in dict.fromkeys(own for study in STUDIES.values() for own in study.designs) if own in used]
    lines = [[name.capitalize(), *(_HEADINGS.get(design, design.capitalize()) for design in designs)]]
    for row, cells in rows.items():
        figures = [_figure(row, cells[design]) if design in cells else "" for design in designs]
        lines.append([row.title.replace("|", r"\|"), *figures])
    head, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|---" * len(lines[0]) + "|", *body])


def _figure(row, cell):
    """In per cent, and in bold if it lies outside the band."""
    text = f"{100 * cell.mean:.1f} ± {100 * cell.error:.1f}"
    return text if row.least <= round(cell.mean, 3) <= row.most else f"**{text}**"
