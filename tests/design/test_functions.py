"""The plain functions of the formula language, against R's model.matrix."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close, simulated

import logitlab as ll
from logitlab.design.sample import learn_sample
from logitlab.design.spec import build, read_rows
from logitlab.design.used_rows import Roles
from logitlab.reading.table import Table

ROWS = pd.DataFrame({"x": [0.5, 1, 2, 2, 3.25, 4, 5, 6.5, 7, 9, 10, 12.5], "z": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]})
NEW = pd.DataFrame({"x": [0.75, 2, 8], "z": [2, 7, 5]})


@pytest.mark.parametrize(
    "case",
    json.loads(Path(__file__).with_name("functions_in_r.json").read_text())["cases"],
    ids=lambda case: case["name"],
)
def test_names_and_columns_are_rs(case):
    spec, _, sample, _ = learn_sample(f"y ~ {case['name']}", Table(ROWS.assign(y=[0, 1] * 6)), Roles())
    assert list(spec.names) == case["columns"]
    close(sample.design.to_array(), case["design"])
    if case["new_design"] is not None:
        close(build(spec, read_rows(spec, NEW)).design.to_array(), case["new_design"])


@pytest.mark.parametrize(
    "term", ["sin(z) + cos(2 * z)", "pmin(z, 3) + pmax(z, x)", "ifelse(x > 0, z^2, z)", "bs(z, df = 5)"]
)
def test_slopes_pass_through_each_function(term):
    frame = simulated()
    fit, step = ll.fit(f"y ~ x + {term}", frame), 1e-6
    above, below = (fit.predict(frame.assign(z=frame["z"] + side))["probability"] for side in (step, -step))
    close(fit.marginal_effects("z").table["estimate"], np.mean(above - below) / (2 * step), 1e-5)


def test_classes_that_were_learned_serve_new_rows():
    frame = simulated()
    fit = ll.fit("y ~ cut(z, 3)", frame)
    close(fit.predict(frame[:5])["probability"], fit.predict()["probability"][:5])


def test_a_value_outside_the_breaks_is_an_error_and_not_a_dropped_row():
    with pytest.raises(ll.DataError, match="cut"):
        ll.fit("y ~ cut(z, c(2, 3, 5))", simulated())


def test_a_column_named_pi_is_that_column():
    frame = simulated()
    close(ll.fit("y ~ I(2 * pi)", frame.rename(columns={"x": "pi"})).coef, ll.fit("y ~ I(2 * x)", frame).coef)


@pytest.mark.parametrize(
    "form",
    [
        lambda dates: dates,
        lambda dates: dates.astype(str),
        lambda dates: dates.dt.date,
        *(
            lambda dates, form=form: dates.dt.strftime(form)
            for form in ("%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y")
        ),
    ],
)
def test_day_of_year_reads_dates_in_every_form(form):
    frame = simulated()
    dates = pd.Series(pd.Timestamp("2023-11-01") + pd.to_timedelta(frame.index, "D"))  # Through a leap day.
    expected = ll.fit("y ~ day", frame.assign(day=dates.dt.day_of_year))
    close(ll.fit("y ~ day_of_year(date)", frame.assign(date=form(dates))).coef, expected.coef)


def test_dates_that_could_be_either_of_two_days_are_refused():
    frame = simulated().assign(date=["01/03/2024", "02/04/2024"] * 200)
    with pytest.raises(ll.DataError, match="either of two days"):
        ll.fit("y ~ day_of_year(date)", frame)
