"""Smooths. A band's coverage is its mean over the predictor's range, which is what such bands promise."""

import numpy as np
from scipy import special

import logitlab as ll
from known_truth.study import ALPHA, holds, limits, rejections, study, three

# The rows, and the intercept.
PLOTS = three((500, -0.3), (150, -0.3), (800, -3.2))
GROUP_SD, ROWS_IN_A_GROUP, SLOPE = 0.7, 12, 0.4
ALONG = np.linspace(0.02, 0.98, 25)


def optimum(x):
    """A response that rises to an optimum and falls more slowly."""
    return 2.5 * np.exp(-(((np.sqrt(x) - 0.6) / 0.25) ** 2)) - 1.2


def hill(east, north):
    return 2.2 * np.exp(-((east - 0.4) ** 2 + (north - 0.6) ** 2) / 0.1) - 0.7


@study(400, PLOTS)
def smooth_curves(random, rows, intercept):
    x, idle, aspect, z = *random.uniform(size=(3, rows)), random.normal(size=rows)
    y = random.binomial(1, special.expit(intercept + optimum(x) + SLOPE * z))
    formula = 'y ~ z + s(x, bs = "cr") + s(idle, bs = "cr") + s(aspect, bs = "cc", period = c(0, 1))'
    fit = ll.fit(formula, {"y": y, "x": x, "idle": idle, "aspect": aspect, "z": z})
    band = fit.predict({"x": ALONG, "idle": ALONG[::-1], "aspect": np.roll(ALONG, 8), "z": 0 * ALONG})
    return {
        limits("The band of a smooth curve"): holds(band, special.expit(intercept + optimum(ALONG))),
        limits("A coefficient beside smooths"): holds(fit.confint().loc["z"], SLOPE),
        rejections("A smooth"): fit.smooths["p"]["s(idle)"] < ALPHA,
        rejections("A cyclic smooth"): fit.smooths["p"]["s(aspect)"] < ALPHA,
    }


@study(100, PLOTS)
def smooth_surfaces(random, rows, intercept):
    """The plots stand at 150 places or fewer, which keeps the basis cheap."""
    east, north = random.uniform(size=(2, 150))[:, np.arange(rows) % 150]
    y = random.binomial(1, special.expit(intercept + hill(east, north)))
    band = ll.fit("y ~ s(east, north)", {"y": y, "east": east, "north": north}).predict()
    truth = special.expit(intercept + hill(east, north))
    return {limits("The band of a smooth surface", may_run_wide=True): holds(band, truth)}


@study(100, PLOTS)
def smooths_in_groups(random, rows, intercept):
    x, group = random.uniform(size=rows), np.arange(rows) // ROWS_IN_A_GROUP
    y = random.binomial(1, special.expit(intercept + optimum(x) + random.normal(0, GROUP_SD, group[-1] + 1)[group]))
    band = ll.fit('y ~ s(x, bs = "cr") + (1 | g)', {"y": y, "x": x, "g": group}).predict({"x": ALONG}, "typical")
    return {limits("The band of a smooth, with groups"): holds(band, special.expit(intercept + optimum(ALONG)))}
