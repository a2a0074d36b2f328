"""Any valid CSV is read, in any encoding, and so is what a workbook holds as text."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, simulated

import logitlab as ll
from logitlab.cli.app import run
from logitlab.reading.cells import tidy


def write(rows, **dialect):
    with open("table.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return "table.csv"


def with_notes(notes, place=2):
    rows = [["x", "y"], *([at + 0.5, at % 2] for at in range(len(notes)))]
    return [[*row[:place], note, *row[place:]] for row, note in zip(rows, ["note", *notes], strict=True)]


@settings(max_examples=60, derandomize=True)
@given(
    notes=st.lists(st.text(",;|\t\n\r\"' abé1.#\\\0\x1b", max_size=25).map("c".__add__), min_size=1, max_size=5),
    place=st.integers(0, 2),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
)
def test_whatever_a_cell_holds_it_is_read(notes, place, delimiter, quoting):
    notes = (notes * 12)[:12]
    table = ll.read_table(write(with_notes(notes, place), delimiter=delimiter, quoting=quoting))
    assert table["x"].tolist() == [at + 0.5 for at in range(12)]
    assert table["note"].tolist() == list(map(tidy, notes))


@pytest.mark.parametrize("row", [0, 5, 399])
@pytest.mark.parametrize(
    "note",
    ["bark loose, top broken, leaning\nlook again in May", "ACGT" * 600_000, "a, b; c\n" * 200_000],
    ids=["two lines", "long", "many lines"],
)
def test_a_cell_may_be_of_any_length_and_anywhere(note, row):
    notes, limit = ["ok"] * 400, csv.field_size_limit()
    notes[row] = note.strip()
    assert ll.read_table(write(with_notes(notes)))["note"].tolist() == notes
    assert csv.field_size_limit() == limit


def test_a_cell_whose_lines_look_like_rows_is_read_with_a_warning():
    Path("t.csv").write_text('x,y,note\n1,0,"big\n2,1,ok\n3,0,over 12"\n4,1,ok\n')
    with pytest.warns(ll.LogitlabWarning, match="Lines 2 to 4 of the file were read as one row"):
        assert ll.read_table("t.csv")["x"].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "сосна"),
        ("cp1250", "żółć"),
        ("shift_jis", "松"),
        ("mac_roman", "é"),
        ("utf-16-le", "a"),
        ("utf-32", "é"),
    ],
)
def test_any_encoding_can_be_named(encoding, word, capsys):
    Path("t.csv").write_bytes(simulated().replace({"f": {"a": f"z{word}"}}).to_csv(index=False).encode(encoding))
    assert f"z{word}" in set(ll.read_table("t.csv", encoding=encoding)["f"])
    assert run(["fit", "t.csv", "y ~ f", "--encoding", encoding]) == 0
    assert f"fz{word}" in capsys.readouterr().out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("last", ["µg", "café"])
def test_one_special_letter_far_down_is_found(encoding, last):
    Path("t.csv").write_bytes(("y,unit\n" + "1,mg\n" * 60_000 + f"0,{last}").encode(encoding))
    assert ll.read_table("t.csv").iloc[-1].to_dict() == {"y": 0, "unit": last}


@pytest.mark.parametrize(
    ("name", "content", "encoding", "words"),
    [
        ("t.csv", "a,b\n松,死\n種,活\n、,。".encode("shift_jis"), None, 'read_table.path, encoding="cp1250"'),
        ("t.csv", "a,b\n1,2\n".encode("utf-16-le"), None, 'read_table.path, encoding="utf-16-le"'),
        ("t.csv", "a,b\né,1\n".encode("cp1252"), "utf-8", "Cannot read t.csv as utf-8"),
        ("t.csv", b"a,b\n1,2\n", "klingon", "must name an encoding"),
        ("t.csv", b"a,b\n1,2\n", "zip", "must name an encoding"),
        ("t.csv", b"a,b\n1,2\n", 1252, "must name an encoding"),
        ("t.xlsx", b"", "cp1251", "applies to text files"),
    ],
)
def test_a_wrong_encoding_is_explained(name, content, encoding, words):
    Path(name).write_bytes(content)
    with pytest.raises(ll.LogitlabError, match=words):
        ll.read_table(name, encoding=encoding)


@pytest.mark.parametrize(
    "cell",
    [
        'office:value-type="float" office:value="0"><text:p>#DIV/0!</text:p>',
        'office:value="0" office:value-type="float"><text:p>Err:502</text:p>',
        'office:value-type="float" office:value="0" x:value-type="error" xmlns:x="urn:x"><text:p>Fel</text:p>',
    ],
)
def test_an_ods_error_cell_is_missing_and_not_zero(cell):
    pd.DataFrame({"x": [0, 777, 3], "y": [1, 0, 1]}).to_excel("plain.ods", index=False)
    with zipfile.ZipFile("plain.ods") as plain, zipfile.ZipFile("t.ods", "w") as changed:
        for name in plain.namelist():
            text = plain.read(name).decode()
            if name == "content.xml":
                start = text.rindex("<table:table-cell", 0, text.index("777"))
                text = f"{text[:start]}<table:table-cell {cell}{text[text.index('</table:table-cell>', start) :]}"
            changed.writestr(name, text)
    np.testing.assert_equal(ll.read_table("t.ods").to_numpy(), [[0, 1], [np.nan, 0], [3, 1]])


def save(columns, name):
    frame = pd.DataFrame({"y": [0, 1, 1, 0] * 5, **{own: cells * 5 for own, cells in columns.items()}})
    frame.to_csv(name, sep=";", index=False) if name.endswith("csv") else frame.to_excel(name, index=False)
    return name


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_decimal_comma_in_one_column_settles_the_points_of_another(name):
    columns = {"dose": ["3,68", "0,5", "1", "2"], "depth": ["1.745", "950", "2.300", "1.100"]}
    assert ll.read_table(save(columns, name))["depth"][:4].tolist() == [1745, 950, 2300, 1100]
    columns["depth"] = ["1.745", 950, "2.300", "n.d."]
    expected = ll.fit("y ~ depth", {"y": [0, 1, 1] * 5, "depth": [1745, 950, 2300] * 5})
    close(ll.fit("y ~ depth", save(columns, name), missing=["n.d."]).coef, expected.coef)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("cells", [["1.745", "950", "2.300", "800"], ["1,745", 950, "2,300", 800]])
def test_an_ambiguous_number_stops_only_a_model_that_uses_it(name, cells):
    save({"x": [1, 2, 4, 3], "depth": cells}, name)
    assert ll.fit("y ~ x", name).nobs == 20
    for use in (lambda: ll.fit("y ~ depth", name), lambda: ll.fit("y ~ log(depth)", name), lambda: ll.read_table(name)):
        with pytest.raises(ll.DataError, match=f'"{cells[0]}", which is ambiguous'):
            use()


def test_a_stored_number_says_nothing_of_the_mark_in_a_typed_one():
    with pytest.raises(ll.DataError, match="ambiguous"):
        ll.fit("y ~ v", save({"v": [0.5, "1,234", 2.5, 3]}, "t.xlsx"))
    table = ll.read_table(save({"u": ["0,5"] * 4, "v": [1.234, "2,5", "n.d.", 3]}, "t.xlsx"), missing=["n.d."])
    np.testing.assert_equal(table["v"][:4].to_numpy(), [1.234, 2.5, np.nan, 3])


def test_the_zero_bytes_that_pad_a_fixed_width_export_are_not_part_of_a_cell():
    table = ll.read_table(save({"u": ["North\0\0", "North", "South\0", "South"], "v": ["1\0", 2, 3, 4]}, "t.csv"))
    assert (set(table["u"]), table["v"][0]) == ({"North", "South"}, 1)


def test_a_no_break_space_is_a_space():
    frame = simulated().assign(v=["Abies alba", "Pinus\u00a0nigra", "Pinus nigra", "全角\u3000空白"] * 100)
    fit = ll.fit("y ~ v", frame)
    assert list(fit.coef.index[1:]) == ["vPinus nigra", "v全角\u3000空白"]
    assert "v全角\u3000空白" in str(fit.summary())
    assert "\\" not in str(ll.fit("y ~\u00a0x", frame).summary())


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_full_width_digits_are_digits(name):
    assert ll.read_table(save({"v": ["８．０４", "－２", "１０", "3"]}, name))["v"][:4].tolist() == [8.04, -2, 10, 3]


def test_dates_that_became_counts_of_days_are_explained():
    with pytest.raises(ll.DataError, match='"45381".*give the cells the format of a date'):
        ll.fit("y ~ day_of_year(v)", save({"v": [45381, 45390, 45400, 45401]}, "t.csv"))


@pytest.mark.parametrize(("row", "note"), [(19, "total"), (19, "average"), (1, "total loss")])
def test_a_note_does_not_make_its_row_a_total(row, note):
    frame = pd.DataFrame({"site": list("ab") * 10, "y": [1, 1, 0, 1] * 5, "note": ""})
    frame.loc[row, "note"] = note
    frame.to_csv("t.csv", index=False)
    assert len(ll.read_table("t.csv")) == 20


def test_a_list_in_a_note_does_not_make_thousands_of_another_column():
    Path("t.csv").write_text('mass,traps\n1.126,"1,5"\n2.132,3\n')
    with pytest.raises(ll.DataError, match="ambiguous"):
        ll.read_table("t.csv")
    assert ll.read_table("t.csv", decimal=".")["mass"].tolist() == [1.126, 2.132]


def test_a_time_keeps_its_zone_however_far_down_it_stands():
    Path("t.csv").write_text("y,v,utc\n" + "1,,\n" * 400 + "0,2024-03-01T01:30:00+13:00,2024-03-01T01:30:00Z\n")
    last = ll.read_table("t.csv").iloc[-1]
    assert (last["v"], last["utc"]) == ("2024-03-01T01:30:00+13:00", pd.Timestamp("2024-03-01 01:30", tz="UTC"))


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
def test_what_write_table_writes_is_read(delimiter):
    """R names no column for the row names, and writes a quotation mark in a cell with a backslash."""
    lines = [['"x"', '"pot"', '"age"'], ['"1"', "0.5", r'"6\" clay"', '"(0,40]"'], ['"2"', "2", r'"8\""', '"(40,60]"']]
    Path("table.txt").write_text("".join(delimiter.join(line) + "\n" for line in lines))
    expected = {"column_1": [1, 2], "x": [0.5, 2], "pot": ['6" clay', '8"'], "age": ["(0,40]", "(40,60]"]}
    assert ll.read_table("table.txt").to_dict("list") == expected


def test_commas_in_labels_do_not_split_a_table_with_spaces():
    Path("table.txt").write_text("y x age\n" + "1 0.5 (0,40]\n0 2 (40,60]\n" * 10)
    assert ll.read_table("table.txt").iloc[1].to_dict() == {"y": 0, "x": 2, "age": "(40,60]"}


def test_row_names_without_quotes_are_not_guessed():
    Path("table.txt").write_text("y\tx\n1\t0\t0.5\n2\t1\t2\n")
    with pytest.raises(ll.DataError, match=r"row\.names = FALSE"):
        ll.read_table("table.txt")
