"""The false alarms of `check()` under true models."""

import logitlab as ll
from known_truth.independent import PLAIN, ROWS, independent
from known_truth.study import ALPHA, rejections, seed_from, study


@study(500, ROWS)
def checks(random, rows, intercept):
    check = ll.fit(PLAIN, independent(random, rows, intercept)[0]).check(seed=seed_from(random))
    return {rejections("Hosmer and Lemeshow"): check.hosmer_lemeshow.p < ALPHA}
