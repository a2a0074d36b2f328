import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import close, simulated

import logitlab as ll

FIT = 'fit example:sightability "observed ~ voc + factor(year)"'
MODEL = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))


def test_fit_save_and_predict_from_a_workbook(command):
    out, _ = command(f"{FIT} --save model.json")
    assert out.startswith(f"observed = 1: {ll.example('sightability')['observed'].sum()} of 150 rows")
    new = pd.DataFrame({"note": ["=1+1", "é, b", "-"], "year": [2021, 2023, 2022], "voc": [10, None, 99]})
    new.assign(note=["x", "é, b", "-"]).to_excel("new.xlsx", index=False)
    assert command("predict model.json new.xlsx -o out.csv --threshold 0.5")[0] == ""
    written = pd.read_csv("out.csv")
    assert list(written) == [*new, *MODEL.predict(new, threshold=0.5)]
    close(written["upper"], MODEL.predict(new)["upper"], 1e-14, gaps=True)


def test_predict_keeps_codes_and_columns_and_writes_no_formula(command):
    MODEL.save("model.json")
    Path("new.csv").write_text("tag,=a,year,voc,lower\n007,=1+1,2021,05,-1\n010,@x,2022,10,-2\n")
    lines = command("predict model.json new.csv")[0].splitlines()
    assert lines[0].startswith("tag,'=a,year,voc,lower,probability,predicted_lower,")
    assert lines[1].startswith("007,'=1+1,2021,05,-1,0.")


def test_formats(command):
    fields = json.loads(command(f"{FIT} --format json")[0])
    assert (fields["coef"], fields["se"], fields["aic"]) == (MODEL.coef.to_dict(), MODEL.se.to_dict(), MODEL.aic)
    close(pd.read_csv(io.StringIO(command(f"{FIT} --format csv")[0]), index_col="term")["estimate"], MODEL.coef)


def test_options_reach_the_library_and_notes_go_to_standard_error(command):
    frame = simulated()
    frame.loc[0, "x"] = -999
    frame.to_csv("d.csv", index=False)
    options = "--trials 8 --weights w --link probit --method firth --flic --dispersion quasi --format json"
    out, err = command(f'fit d.csv "k ~ x" {options} --missing -999')
    method = ll.Firth(flic=True)
    expected = ll.fit("k ~ x", frame[1:], trials=8, weights="w", link="probit", method=method, dispersion="quasi")
    assert json.loads(out)["se"] == pytest.approx(expected.se.to_dict())
    assert "Note: 1 row dropped: x is missing." in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('fit absent.csv "y ~ x"', "no file"),
        ('fit d.csv "y ~ xx"', 'Did you mean "x"'),
        ('fit example:kelp "status ~ nitrate"', '--event "healthy"'),
        ('fit example:moose "y ~ x"', "sightability"),
        ("fit d.csv", "FORMULA"),
        ('fit d.csv "y ~ x" --lnik probit', "--lnik"),
        ('fit d.csv "y ~ x" --penalty 2', "--method ridge"),
        ('fit d.csv "y ~ x" --save ./d.csv', "is an input"),
        ('fit d.csv "y ~ x" -o d.csv', "is an input"),
        ('fit d.csv "y ~ x" -o no/out.txt', "Could not write"),
        ("predict d.csv d.csv", "not a logitlab model"),
        ("example kelp -o kelp.xlsx", "Use .csv"),
        ('fit d.csv "y ~ x" -o x.docx', 'cannot write ".docx" files'),
        ('fit d.csv "y ~ absent" --save x.xlsx', "End its name in .json"),
        ('fit d.csv "y ~ x" -o x.PDF --format text', 'cannot write ".PDF" files'),
    ],
)
def test_bad_input_exits_with_2_and_harms_no_file(command, line, words):
    simulated().to_csv("d.csv", index=False)
    before = Path("d.csv").read_bytes()
    out, err = command(line, status=2)
    assert (out, words in err) == ("", True)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_control_characters_in_the_data_do_not_reach_the_terminal(command):
    simulated().replace({"b": "\x1b[31mb", "c": "[bold]c"}).to_csv("d.csv", index=False)
    out, _ = command('fit d.csv "y ~ f"')
    assert "\x1b" not in out
    assert "f[bold]c" in out


def test_an_example_round_trips(command):
    command("example pines -o pines.csv")
    pd.testing.assert_frame_equal(ll.read_table("pines.csv"), ll.example("pines"))


def test_import_and_help_load_nothing_heavy():
    script = (
        "import sys; from logitlab.cli.app import run; run(['--help']); run(['fit', '--help']);"
        "print({'numba', 'scipy', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").endswith("set()\n")
