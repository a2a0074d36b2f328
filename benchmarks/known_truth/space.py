"""The false alarms of the test for spatial autocorrelation, where the predictor varies smoothly over the map."""

import numpy as np
import pandas as pd
from scipy import special

import logitlab as ll
from known_truth.study import ALPHA, rejections, seed_from, study, three

# Places, rows at each, and the intercept.
_DESIGNS = three((100, 4, 0.0), (30, 3, 0.0), (400, 1, -3.0))


@study(500, _DESIGNS)
def space(random, places, rows, intercept):
    east, north = np.repeat(random.random((2, places)), rows, axis=1)
    x = np.sin(5 * east) + np.cos(4 * north) + random.normal(0, 0.2, len(east))
    y = random.binomial(1, special.expit(intercept + x))
    fit = ll.fit("y ~ x", pd.DataFrame({"y": y, "x": x, "east": east, "north": north}))
    check = fit.check(seed=seed_from(random), replicates=19, coordinates=("east", "north"))
    return {rejections("Moran's I of the residuals"): check.spatial.p <= ALPHA}
