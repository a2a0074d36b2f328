"""Which limits of an ordered beta fit carry the errors of its cutpoints and its precision."""

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


def test_the_link_has_the_error_of_the_coefficients_alone():
    fit = ll.fit("percent(cover) ~ 0 + grazed", ll.example("quadrats"), family="beta")
    for table in (
        fit.predict({"grazed": ["no", "yes"]}),
        fit.means("grazed").table,
        fit.effect("grazed").table,
        fit.effect("grazed", kind="average").table,
        fit.effect("grazed", scale="link").table,
    ):
        close(table[["link", "link_se"]], np.column_stack([fit.coef, fit.se]), 1e-6)


def precise_shares(rows, present_in):
    """One row in so many has a share with a precision of 500, and the others are zero."""
    random, x = np.random.default_rng(1), np.linspace(-1, 1, rows)
    mean, is_present = ll.inverse_logit(x - 1), np.arange(rows) % present_in == 0
    return pd.DataFrame({"x": x, "y": random.beta(500 * mean, 500 * (1 - mean)) * is_present})


@pytest.fixture(scope="module")
def alike_sites():
    """Both sites have the same rows, so each site's answers are nearly those of all rows. The coefficients are known
    well, and the cutpoint is not."""
    rows = pd.concat([precise_shares(60, 3).assign(site=site) for site in "ab"])
    return [ll.fit(formula, rows, family="beta", small_sample=False) for formula in ("y ~ x + (1 | site)", "y ~ x")]


def test_a_group_s_curve_on_the_link_scale_leaves_out_the_cutpoints(alike_sites):
    """All that a group adds is the error of the sites' SD, which is the same all along the curve."""
    grouped, plain = (
        fit.effect("x", by=by, at={"x": [-1, 0, 1]}, scale="link").table[:3]
        for fit, by in zip(alike_sites, ("site", None), strict=True)
    )
    added = grouped["link_se"] ** 2 - plain["link_se"] ** 2
    close(added, [added[0]] * 3, 1e-3)
    close(grouped["upper"] - grouped["lower"], 2 * 1.96 * grouped["link_se"], 1e-3)


def test_a_group_s_slope_has_the_cutpoints_error(alike_sites):
    """The 4,000 draws give a standard error to about 1%."""
    grouped, plain = alike_sites[0].marginal_effects(by="site").table, alike_sites[1].marginal_effects().table
    close(grouped["se"], [plain["se"].item()] * 2, 0.03, 0)


def test_only_shares_between_the_ends_count_as_rows_for_the_precision():
    """With 12 precise shares among 400 rows, the slope is that of a regression on 12 rows, which has 10 df."""
    close(ll.fit("y ~ x", precise_shares(400, 35), family="beta").summary().table.loc["x", "df"], 10, 0.05)
