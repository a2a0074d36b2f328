"""Running exported models as their users do: in Python, in R and in LibreOffice, many in one process of each."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

_YELLOW = "FFF2CC"


def needs(program):
    """Without it a test is skipped, except in CI."""
    present = shutil.which(program) or os.environ.get("LOGITLAB_REQUIRE_SHARED")
    return pytest.mark.skipif(not present, reason=f"{program} is not installed")


def _run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def function_in(path):
    return runpy.run_path(str(path))["predict"]


def run_r(code, folder="."):
    Path(folder, "test.R").write_text(code, encoding="utf-8")
    return _run("Rscript", "--vanilla", "test.R", folder=folder)


def in_r(rows_by_file, folder):
    """The results of each .R file on its rows, which R reads from a CSV file."""
    lines = []
    for name, rows in rows_by_file.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
        lines += [
            f'source("{name}", encoding = "UTF-8")',
            f'rows <- read.csv("{name}.csv", check.names = FALSE, encoding = "UTF-8", blank.lines.skip = FALSE)',
            f'writeLines(sprintf("%.17g", suppressWarnings(predict(rows))), "{name}.txt")',
        ]
    run_r("\n".join(lines), folder)
    texts = {name: (folder / f"{name}.txt").read_text().replace("NA", "nan") for name in rows_by_file}
    return {name: np.array(text.split(), float) for name, text in texts.items()}


def _type_in(path, rows):
    """Each row's values go under the yellow headings. One empty row is left after them."""
    book = openpyxl.load_workbook(path)
    page = book["Predict"]
    headings = [cell.value for cell in page[1]]
    for name in rows.columns.intersection([cell.value for cell in page[1] if cell.fill.fgColor.rgb.endswith(_YELLOW)]):
        for row, value in enumerate(rows[name].tolist(), 2):
            cell = page.cell(row, headings.index(name) + 1)
            cell.value = None if pd.isna(value) else value
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    page.delete_rows(len(rows) + 3, page.max_row)
    book.save(path)


def in_libreoffice(rows_by_file, folder):
    """Each workbook as LibreOffice saved it, once its rows had been typed in."""
    for name, rows in rows_by_file.items():
        _type_in(folder / name, rows)
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    _run("soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "computed", *rows_by_file, folder=folder)
    return {name: folder / "computed" / name for name in rows_by_file}


def column_of(path, heading):
    """The values that a program computed under a heading."""
    book = openpyxl.load_workbook(path, data_only=True, read_only=True)
    headings, *rows = book["Predict"].values
    book.close()
    return [row[headings.index(heading)] for row in rows]
