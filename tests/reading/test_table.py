from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import unruly
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from support import attempt

import logitlab as ll

CLEAN = pd.DataFrame(
    {
        "site": ["Åre", "Köln", "None", "Åre", "São Brás", "Köln"],
        "dose": [0.5, 1.25, -2.0, 1234.5, 4.0, 8.125],
        "dead": [1, 4, 0, 7, 9, 3],
        "n": [10, 12, 10, 11, 10, 20],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
LINES = TEXT.splitlines()
SEMICOLONS = CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")


def read(text, encoding="utf-8", **options):
    Path("table.csv").write_bytes(text.encode(encoding))
    return ll.read_table("table.csv", **options)


SAVED = {
    "semicolons": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234,5", "1.234,5"),
    "spaced thousands": SEMICOLONS.replace("1234,5", "1\u00a0234,5"),
    "quoted thousands": TEXT.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "spaces": TEXT.replace("São Brás", '"São Brás"').replace(",", "   "),
    "padded": TEXT.replace(",", " , ").replace("\n", "\u00a0\n"),
    "padded quotes": "\n".join(", ".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "title": "Assay 3, second run\n\n" + SEMICOLONS,
    "padded titles": "Assay 3,,,\nSite:,North,,\nYear,2020,,\n,,,\n" + TEXT,
    "comments": "# exported, by hand, in, May\n" + TEXT,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n\n" + TEXT.replace("\nNone", "\n,,,\n\nNone") + ",,,\n\n",
    "empty columns": "\n".join(f",{line},," for line in LINES),
    "trailing commas below the header": "\n".join([LINES[0], *(line + "," for line in LINES[1:])]),
    "header again": "\n".join(LINES[:4] + LINES[:1] + LINES[4:]),
    "fenced": f"```\n{TEXT}```\n",
    "footnote": TEXT + "\nSource: field notes\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form, encoding):
    pd.testing.assert_frame_equal(read(SAVED[form], encoding), CLEAN)


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods", "t.xls", "t.parquet"])
def test_other_formats(name):
    if name == "t.parquet":
        CLEAN.to_parquet(name)
    elif name == "t.xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        for (row, column), value in np.ndenumerate(np.vstack([CLEAN.columns, CLEAN])):
            sheet.write(row + 2, column + 1, value)
        book.save(name)
    else:
        CLEAN.to_excel(name, index=False, startrow=2, startcol=1)
    pd.testing.assert_frame_equal(ll.read_table(name), CLEAN)


def test_sheets_and_numbers_typed_as_text():
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        CLEAN.to_excel(book, sheet_name="First", index=False)
        pd.DataFrame({"x": [1.234, "0,5", "NA", None, 2], "y": range(5)}).to_excel(
            book, sheet_name="Typed", index=False
        )
    pd.testing.assert_frame_equal(ll.read_table("t.xlsx"), CLEAN)
    np.testing.assert_equal(ll.read_table("t.xlsx", sheet=3)["x"].to_numpy(), [1.234, 0.5, np.nan, np.nan, 2])
    with pytest.raises(ll.DataError, match='Did you mean "Typed"'):
        ll.read_table("t.xlsx", sheet="typed")


@pytest.mark.parametrize("row", ["Total,,24,73", "Summe,1246.375,24,73", ",,24,73", "合计,,24,73", "Mean,,4,12.17"])
def test_a_last_row_of_totals_is_left_out(row):
    with pytest.warns(ll.LogitlabWarning, match="last row"):
        pd.testing.assert_frame_equal(read(TEXT + row), CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        "dose,k\n1,1\n2,1\n3,2\n6,4",
        "cut,k,n\nnone,1,10\nsome,4,10\nhalf,5,10\ntotal,9,10",
        "size,k,n\nsmall,1,10\nlarge,4,10\nhuge,5,10\naverage,9,10",
        "state,k,n\nMN,1,9\nWI,4,9\nND,2,9\nIA,3,9\nSD,5,9",
        "cut,dose,k,n\n" + "none,1,2,10\nhalf,2,3,10\ntotal,3,4,10\n" * 3 + "none,1,2,10",
        "x,y\n1,1\n1,0\n2,0\n4,1",
        "site,k,n\nAisne,1,9\nOise,2,9\nSomme,5,9",
        "a,b\nall,1\ntotal,2\nall,1\ntotal,3",
    ],
)
def test_a_last_row_of_data_stays(text):
    assert len(read(text)) == text.count("\n")


def test_missing_cells():
    text = "species,x\nNA,1\nAB,NA\n,NaN\nNone,-999\nAB\n"
    with pytest.warns(ll.LogitlabWarning, match=r'"species" reads NA.*missing=\[""\]'):
        assert read(text)["species"].dropna().tolist() == ["AB", "None", "AB"]
    kept = read(text, missing=["", -999])
    assert (kept["species"][0], kept["x"].count()) == ("NA", 1)


def test_percentages_and_minus_signs():
    assert read("a;b\n25%;\u22121,5\n2,5 %;+2\n").to_dict("list") == {"a": [0.25, 0.025], "b": [-1.5, 2]}


def test_an_ambiguous_number_is_settled_by_the_decimal_option():
    text = 'mass,y\n"1,234",1\n"2,500",0\n'
    assert read(text, decimal=".")["mass"].tolist() == [1234, 2500]
    assert read(text, decimal=",")["mass"].tolist() == [1.234, 2.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('mass,y\n"1,234",1\n"2,500",0\n', '"1,234", which is ambiguous'),
        ("mass;y\n1.234;1\n950;0\n", '"1.234", which is ambiguous'),
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,b\n1,2\n1,5,3\n4,5\n", "Line 3 of the file has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "Line 3 .* stray quotation mark"),
        ('a,b\n1,x\n2,"\n3,z\n4,"\n5,w\n', "Line 3 .* stray quotation mark"),
        ("PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_what_cannot_be_read_is_explained(text, words):
    with pytest.raises(ll.DataError, match=words):
        read(text)


def test_a_cell_may_hold_a_line_break():
    assert read('"wet\nmass",note\n1,"a,\nb"\n2,c\n').to_dict("list") == {"wet mass": [1, 2], "note": ["a,\nb", "c"]}


def test_faults_beyond_the_sampled_rows_are_still_seen():
    body = "x;y\n" + "1;0\n2;1\n" * 200_000
    assert read(body + "0,5;1\n")["x"].iloc[-1] == 0.5
    with pytest.raises(ll.DataError, match='"n.d." in row 400001'):
        ll.fit("y ~ x", read(body + "n.d.;1\n"))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "absent.csv", "."])
def test_unreadable_files(name):
    Path("t.xlsx").write_text(TEXT)
    Path("t.parquet").write_text(TEXT)
    with pytest.raises(ll.DataError, match=r"Cannot read|no file"):
        ll.read_table(name)


@given(st.binary(max_size=40))
def test_any_text_gives_a_table_or_a_clear_error(data):
    attempt(lambda: unruly.use_table(data, "table.csv"))


def test_a_label_in_merged_cells_belongs_to_each_row():
    CLEAN.assign(site=list("aaabbb")).set_index(["site", "dose"]).to_excel(
        "t.xlsx", merge_cells=True, startrow=3, startcol=2
    )
    pd.testing.assert_frame_equal(ll.read_table("t.xlsx"), CLEAN.assign(site=list("aaabbb")))


@pytest.mark.parametrize("name", ["µg", "°C", "温度", "Δt", "вес", "m²"])
def test_one_special_character_in_utf8(name):
    assert list(read(f"{name},y\n1,0\n")) == [name, "y"]


@pytest.mark.parametrize(
    "lines",
    [
        [*LINES[:4], "Total north,,5,32", *LINES[4:], "Total south,,19,41", "Grand Total,,24,73"],
        [LINES[0], "Subtotal,,5,32", *LINES[1:4], "Subtotal,,19,41", *LINES[4:]],
        [LINES[0], "Total,1246.375,24,73", *LINES[1:]],
        [*LINES, "Total (6 sites),,24,73"],
        [*LINES, "Mean,207.7,4,12.2", "SD,503,3.5,3.9", "n,6,6,6"],
        [LINES[0], ",(mg),count,count", *LINES[1:]],
        [LINES[0], "---,---,---,---", *LINES[1:]],
    ],
)
def test_rows_that_describe_the_others_are_left_out(lines):
    with pytest.warns(ll.LogitlabWarning, match="(?i)left out"):
        pd.testing.assert_frame_equal(read("\n".join(lines)), CLEAN)


def test_a_first_row_with_gaps_is_not_a_row_of_units():
    assert len(read("site,x,z\na,n.d.,n.d.\nb,1,2\nc,3,4\n")) == 3


@pytest.mark.parametrize(
    "codes",
    [
        [f"1.{plot}" for plot in range(1, 12)],
        ["1E3", "10E2", "2E1"],
        ["0x1", "0x01", "0x2"],
        ["12345678901234567890", "12345678901234567891", "3"],
    ],
)
def test_codes_that_would_merge_as_numbers_stay_apart(codes):
    plots = np.repeat(codes, 200).tolist()
    assert read("plot,y\n" + "".join(f"{plot},1\n" for plot in plots))["plot"].tolist() == plots


def test_measurements_spelled_in_two_ways_stay_numbers():
    table = read("a,b,c\n1.5,1E3,01\n1.50,1E4,02\n2.25,1E5,10\n")
    assert table.to_dict("list") == {"a": [1.5, 1.5, 2.25], "b": [1e3, 1e4, 1e5], "c": [1, 2, 10]}
    with pytest.warns(ll.LogitlabWarning, match='both "01" and "1"'):
        assert read("plot,y\n01,0\n1,1\n2,1\n")["plot"].tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("sp,y,c\na,no,x\nb,yes,x\n\nc,no,x\nd,no,3\n", ["sp", "y", "c"], 4),
        ("x,y,\nlow,no,check\nhigh,yes,\n2,no,\n3,no,\n", ["x", "y", "column_3"], 4),
        ("调查表\n种类,结果\n松,死\n杉,活\n松,活\n", ["种类", "结果"], 3),
        ("name,meaning\n" + 'a,"AGE IN 1971, 0: NO, 1: YES; 2 or more"\n' * 3, ["name", "meaning"], 3),
        ("# dead,dose\n1,0\n2,1\n", ["# dead", "dose"], 2),
        ('"x" "y"\n"1" 0.5 1\n"2" 0.7 0\n', ["column_1", "x", "y"], 2),
        ("day,y\n2020-01-02,0\n2020-01-03,1\n0000-01-01,1\n", ["day", "y"], 3),
    ],
)
def test_the_header_is_found(text, names, rows):
    table = read(text)
    assert (list(table), len(table)) == (names, rows)


def test_a_sheet_of_remarks_and_a_stray_cell_are_passed_over():
    book = openpyxl.Workbook()
    book.active["A1"] = "Collected in May"
    sheet = book.create_sheet("data")
    for row in [list(CLEAN), *CLEAN.to_numpy().tolist()]:
        sheet.append(row)
    sheet["F200000"] = " "
    book.save("t.xlsx")
    pd.testing.assert_frame_equal(ll.read_table("t.xlsx"), CLEAN)


def test_a_code_typed_as_text_among_numbers_stays_apart():
    pd.DataFrame({"plot": [1.1, 1.2, 1.9, "1.10"], "y": range(4)}).to_excel("t.xlsx", index=False)
    assert ll.read_table("t.xlsx")["plot"].tolist() == ["1.1", "1.2", "1.9", "1.10"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods", "t.parquet"])
def test_a_damaged_file_gives_a_table_or_a_clear_error(name):
    CLEAN.to_parquet(name) if name == "t.parquet" else CLEAN.to_excel(name, index=False)
    whole, refused = Path(name).read_bytes(), 0
    for at in np.linspace(0, len(whole) - 1, 150).astype(int):
        Path(name).write_bytes(whole[:at] + b"\xee" + whole[at + 1 :])
        refused += attempt(lambda: ll.read_table(name))[1] is not None
    assert refused > 10
