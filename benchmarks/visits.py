"""From visits to intervals, and fits with `advance=`: `python benchmarks/visits.py [part ...]`."""

import numpy as np
import pandas as pd
from harness import limit, main

import logitlab as ll

CENSUSES = 4


def visits(rows):
    """Simulated censuses in no order. A tree has an ID of its own, and a number within its plot."""
    random, trees = np.random.default_rng(0), rows // CENSUSES
    tree, census = np.divmod(random.permutation(rows), CENSUSES)
    dead = census > random.geometric(0.08, trees)[tree] - 1
    year = 2000 + 5 * census
    columns = {
        "tag": pd.Series(np.arange(trees)).map("T{:07}".format).to_numpy()[tree],
        "plot": tree // 50,
        "tree": tree % 50,
        "year": year,
        "date": pd.Series(year).map("{}-06-15".format),
        "dbh": np.where(dead, np.nan, (3 + random.gamma(4, 2, trees)[tree] + census).round(1)),
        "status": np.where(dead, "dead", "alive"),
    }
    return pd.DataFrame(columns)


def intervals():
    table = visits(1_000_000)
    for name, ids, time in (
        ("plot, tree and year", ["plot", "tree"], "year"),
        ("IDs and dates as text", "tag", "date"),
    ):
        limit(
            f"1,000,000 visits, by {name}",
            lambda ids=ids, time=time: ll.remeasurements(table, ids, time, event="dead"),
            2,
        )


def fits():
    rows = ll.remeasurements(visits(150_000), ["plot", "tree"], "year", event="dead")
    for terms, most in (("log(dbh)", 2), ("log(dbh) + (1 | plot)", 20)):
        limit(
            f"{len(rows):,} intervals of 5 years, {terms}",
            lambda terms=terms: ll.fit(f"status ~ {terms}", rows, interval="interval", advance={"dbh": 0.2}),
            most,
        )


if __name__ == "__main__":
    main([intervals, fits])
