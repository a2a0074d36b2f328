import numpy as np
import pytest
from support import close, data, each_reference

import logitlab as ll

GROWTH = ll.example("growth")


@each_reference("percent")
def test_agrees_with_r(case):
    options, expected = case["options"], dict(case["expected"])
    result = ll.linear_vs_logistic(case["formula"], data(case["data"]), options["weights"], options["validate_on"])
    assert list(result.linear_coef.index) == expected.pop("terms")
    close(result.linear_coef, expected.pop("linear_coef"), 1e-6)
    close(result.fit.coef, expected.pop("logistic_coef"), 1e-6)
    for model in ("linear", "logistic"):
        figures = expected.pop(model)
        close(result.table[model][list(figures)], list(figures.values()), 1e-6)
    close([getattr(result, key) for key in expected], list(expected.values()), 1e-6)
    assert (
        f"the {'linear' if case['name'] in ('orobanche', 'budworm') else 'logistic'} model has the smaller"
        in result.conclusion
    )


def test_held_out_rows_play_no_part_in_the_fits():
    result = ll.linear_vs_logistic("positive ~ surface(temp, ph, salt)", GROWTH, "tubes", "temp == 19")
    fitted, held = GROWTH[GROWTH["temp"] != 19], GROWTH[GROWTH["temp"] == 19]
    assert (result.fitted.n, result.held_out.n) == (80, 20)
    for comparison, formula in ((result, result.fit.formula), (result.reduced, result.reduced_formula)):
        predicted = ll.fit(formula, fitted, trials="tubes").predict(held)["probability"]
        close(comparison.table.loc["deviation", "logistic"], ((predicted - held["positive"] / 10) ** 2).sum())
    masked = ll.linear_vs_logistic("positive ~ surface(temp, ph, salt)", GROWTH, "tubes", GROWTH["temp"] == 19)
    assert masked.table.equals(result.table)


def test_percentages_without_trials_weigh_equally_and_the_line_is_least_squares():
    frame = GROWTH.assign(pct=10 * GROWTH["positive"])
    result = ll.linear_vs_logistic("percent(pct) ~ temp", frame)
    close(result.linear_coef, np.polyfit(frame["temp"], frame["pct"] / 100, 1)[::-1])
    close(result.table, ll.linear_vs_logistic("positive ~ temp", frame, 10).table, 1e-6)


def test_all_or_none_data_need_firth():
    frame = {"dose": range(6), "pct": [0, 0, 0, 100, 100, 100]}
    with pytest.raises(ll.SeparationError, match="firth"):
        ll.linear_vs_logistic("percent(pct) ~ dose", frame, 10)
    assert ll.linear_vs_logistic("percent(pct) ~ dose", frame, 10, method="firth").percent_logistic_closer == 100
