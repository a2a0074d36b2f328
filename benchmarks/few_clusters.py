"""What the allowance for few clusters costs on large data, beside the same call with `small_sample=False`."""

from functools import partial

import numpy as np
import pandas as pd
from harness import seconds

import logitlab as ll

ROWS, PREDICTORS, BUDGET = 200_000, 10, 0.3


def main():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(ROWS, PREDICTORS))).add_prefix("x")
    formula = f"y ~ {' + '.join(rows)}"
    rows["y"] = random.binomial(1, ll.inverse_logit(rows["x0"] - 1))
    print("| Clusters | Clustered fit | GEE | `predict` with limits |\n|---|---|---|---|")
    for clusters in (20, 100, 2000):
        rows["g"], times = random.integers(0, clusters, ROWS), []
        for small_sample in (True, False):
            fit = partial(ll.fit, formula, rows, small_sample=small_sample)
            clustered = partial(fit, robust=ll.Cluster("g"))
            calls = clustered, partial(fit, method=ll.Gee("g")), partial(clustered().predict, rows)
            times.append([1e3 * seconds(call, BUDGET) for call in calls])
        cells = (f"{default:,.0f} ms ({plain:,.0f})" for default, plain in zip(*times, strict=True))
        print(f"| {clusters:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
