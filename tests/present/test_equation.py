"""The printed equation can be computed with, and says what it then gives."""

import re

import numpy as np
import pytest
from support import close, simulated

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


def printed_coefficients(text):
    return np.array(re.findall(r"^β\d+ += (\S+)", text, re.MULTILINE), float)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2005, 3), (6_500_000, 1000)])
def test_the_printed_coefficients_give_the_predictions(origin, unit):
    data = simulated().assign(x=lambda rows: origin + unit * rows["x"])
    fit = ll.fit("y ~ x + I(x^2)", data)
    eta = np.polynomial.polynomial.polyval(data["x"], printed_coefficients(fit.equation()))
    close(ll.inverse_logit(eta), fit.predict()["probability"], 0, 1e-5)


def test_it_gives_the_constants_of_scale_and_points_to_the_others():
    data = simulated().assign(x=lambda rows: rows["x"] - 1e6)
    text = ll.fit("y ~ scale(x) + ns(z, 2)", data).equation()
    shift, divisor = map(float, re.search(r"scale\(x\) is \(x \+ (\S+)\)/(\S+)\.", text).groups())
    close((data["x"] + shift) / divisor, (data["x"] - data["x"].mean()) / data["x"].std(), 0, 1e-5)
    assert "To compute ns(z, 2), use export()" in text


def test_it_says_whose_probability_the_coefficients_give():
    data = simulated().assign(plot=np.arange(400) % 20)
    for method, target, words in (("laplace", "typical", "a typical group"), ("mql1", "population", "the average")):
        fit = ll.fit("y ~ x + (1 | plot)", data.assign(y=data["y"] | (data["plot"] < 5)), method=method)
        assert f"The coefficients describe {words}" in fit.equation()
        eta = np.polynomial.polynomial.polyval(data["x"], printed_coefficients(fit.equation()))
        close(ll.inverse_logit(eta), fit.predict(target=target)["probability"], 0, 1e-6)
    assert "The coefficients describe" not in ll.fit("y ~ x", data).equation()
