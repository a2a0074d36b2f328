"""Laying out an exported model as a workbook."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.formula import ArrayFormula

from logitlab.design.spec import ANY_VALUE, DesignSpec, Measured, levels_of
from logitlab.present.standalone.prediction import Prediction
from logitlab.present.standalone.sheet import PARAMETERS, ROW, TABLES, Formula, Sheet
from logitlab.wording import printable

ROWS_WITH_FORMULAS = 200
_TEXT_FORMAT = "@"
_NUMBER_WIDTH, _TITLE_WIDTH, _PARAGRAPH_WIDTH = 16, 60, 120
_HEADING = {"font": Font(bold=True), "alignment": Alignment(wrap_text=True, vertical="top")}
_TO_FILL, _RESULT, _WORKING = (PatternFill("solid", fgColor=colour) for colour in ("FFF2CC", "D9EAD3", "EEEEEE"))


def write_workbook(path: Path, spec: DesignSpec, prediction: Prediction, description: Iterable[str]) -> None:
    """No formula gets a stored result, so every program must compute it."""
    example: dict[str | None, Any] = {name: _example(spec, name) for name in spec.sources}
    if prediction.interval is not None:
        example.setdefault(prediction.interval.column, 1)
    letters = {name: get_column_letter(number) for number, name in enumerate(example, 1)}
    sheet = Sheet(letters, before_steps=len(example) + 2)
    result_cell = f"${get_column_letter(len(example) + 1)}{ROW}"
    outside = f"IF(ISNUMBER({result_cell}), {sheet.spell(prediction.outside)} > 0, NA())"
    results = [
        Formula(_free("probability", example), f"IFERROR({sheet.spell(prediction.probability)}, NA())"),
        Formula(_free("extrapolated", example), outside),
    ]
    book = Workbook()
    book.properties.creator = "logitlab"
    book.active.title = "Predict"
    _fill_rows(book.active, example, results, list(sheet.steps.values()))
    _fill_description(book.create_sheet("About"), description)
    titles, values = [own.title for own in sheet.parameters], [own.value for own in sheet.parameters]
    _fill_columns(book.create_sheet(PARAMETERS), [("parameter", titles), ("value", values)])
    book[PARAMETERS].column_dimensions["A"].width = _TITLE_WIDTH
    if sheet.tables:
        _fill_columns(book.create_sheet(TABLES), [(table.title, table.values) for table in sheet.tables])
    book.save(path)


def _free(title: str, taken: Iterable[str | None]) -> str:
    return _free(f"predicted_{title}", taken) if title in taken else title


def _example(spec: DesignSpec, name: str) -> Any:
    source, levels = spec.sources[name], levels_of(spec, name)
    if levels is not None:
        return levels[0]
    assert isinstance(source, Measured)
    return 1 if source == ANY_VALUE else min(max(float(f"{source.mean:.3g}"), source.low), source.high)


def _put(page: Any, row: int, column: int, value: str | float, **style: Any) -> None:
    """A text stays a text, whatever it starts with."""
    cell = page.cell(row, column)
    if isinstance(value, str):
        cell.value = printable(value)
        cell.data_type, cell.quotePrefix = "s", value.startswith(("=", "+", "-", "@"))
    else:
        cell.value = math.copysign(float(Sheet.not_finite["inf"]), value) if math.isinf(value) else value
    for name, setting in style.items():
        setattr(cell, name, setting)


def _put_heading(page: Any, column: int, title: str, fill: Any = _WORKING) -> None:
    _put(page, 1, column, title, fill=fill, **_HEADING)
    page.column_dimensions[get_column_letter(column)].width = _NUMBER_WIDTH
    page.freeze_panes = "A2"


def _fill_rows(page: Any, example: dict[str | None, Any], results: list[Formula], steps: list[Formula]) -> None:
    rows = range(2, 2 + (ROWS_WITH_FORMULAS if example else 1))
    for column, (name, value) in enumerate(example.items(), 1):
        _put_heading(page, column, _free("interval", example) if name is None else name, _TO_FILL)
        _put(page, rows[0], column, value)
        if isinstance(value, str):  # Or a label such as 1.10 would become the number 1.1 as it is typed.
            for row in rows:
                page.cell(row, column).number_format = _TEXT_FORMAT
    for column, formula in enumerate([*results, *steps], len(example) + 1):
        _put_heading(page, column, formula.title, _RESULT if formula in results else _WORKING)
        text = formula.text
        if example:
            text = f'IF(COUNTA($A{ROW}:${get_column_letter(len(example))}{ROW}) = 0, "", {text})'
        for row in rows:
            cell, own = page.cell(row, column), "=" + text.replace(ROW, str(row))
            cell.value = ArrayFormula(cell.coordinate, own) if formula.is_array else own


def _fill_description(page: Any, description: Iterable[str]) -> None:
    page.column_dimensions["A"].width = _PARAGRAPH_WIDTH
    for row, paragraph in enumerate(description, 1):
        _put(page, row, 1, paragraph, alignment=_HEADING["alignment"])


def _fill_columns(page: Any, columns: Iterable[tuple[str, Sequence[str | float]]]) -> None:
    for column, (title, values) in enumerate(columns, 1):
        _put_heading(page, column, title)
        for row, value in enumerate(values, 2):
            _put(page, row, column, value)
