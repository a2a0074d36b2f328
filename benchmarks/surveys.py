"""The time and memory of `abundance`, where no two groups are alike and where they are recorded in classes."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import limit, peak_megabytes, seconds, show

import logitlab as ll

GROUPS, PLOTS = 20_000, 300
STRATA = {"stratum": [0, 1, 2], "plots": [3 * PLOTS] * 3, "sampled": [PLOTS] * 3}


def survey(groups):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "stratum": random.integers(0, 3, groups),
            "plot": random.integers(0, PLOTS, groups),
            "voc": random.uniform(5, 90, groups),
            "group_size": random.integers(1, 6, groups),
        }
    )


def main():
    warnings.simplefilter("ignore", ll.LogitlabWarning)
    trials, distinct = ll.example("sightability"), survey(GROUPS)
    for formula in ("voc + group_size", "s(voc) + group_size"):
        call = partial(ll.fit(f"observed ~ {formula}", trials).abundance, distinct, STRATA, "group_size")
        limit(f"{GROUPS:,} distinct groups, {formula}", call, 2)
    show("Peak memory of the process", f"{peak_megabytes():.0f} MB", "under 500 MB")
    in_classes = survey(10 * GROUPS).round({"voc": 0})
    call = partial(ll.fit("observed ~ voc + group_size", trials).abundance, in_classes, STRATA, "group_size")
    show(f"{10 * GROUPS:,} groups, with cover in whole per cent", f"{seconds(call):.3g} s")


if __name__ == "__main__":
    main()
