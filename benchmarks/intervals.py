"""Coverage of the default 95% limits and size of the default tests, on data simulated from known truth.

The studies are in known_truth/. (This file is not called coverage.py, since numba would import it as that package.)
"""

import argparse
import importlib
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor

import known_truth
from known_truth import page
from known_truth.study import STUDIES, run

# Every module there may add studies. The plainest models head the tables.
for module in ("independent", *(found.name for found in pkgutil.iter_modules(known_truth.__path__))):
    importlib.import_module(f"known_truth.{module}")


def chosen(words):
    """The pairs of a study and a design that these words name."""
    pairs = []
    for name, _, only in (word.partition(":") for word in words or STUDIES):
        if name not in STUDIES:
            sys.exit(f"There is no study {name}. Choose from {', '.join(STUDIES)}.")
        designs = STUDIES[name].designs
        if only and not set(only.split(",")) <= designs.keys():
            sys.exit(f"The designs of {name} are {', '.join(designs)}.")
        pairs += [(name, design) for design in (only.split(",") if only else designs)]
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="study[:design,...]", help="by default all")
    parser.add_argument("--replicates", type=int, help="just so many, for a quick look")
    parser.add_argument("--jobs", type=int, default=1, help="processes; their number changes no figure")
    arguments = parser.parse_args()
    os.environ["LOGITLAB_THREADS"] = "1"
    runs = {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        started = {pair: pool.submit(run, *pair, arguments.replicates) for pair in chosen(arguments.studies)}
        for pair, future in started.items():
            runs[pair] = done = future.result()
            progress = f"{done.replicates:,} replicates, {done.refused} without a fit, {done.seconds:.0f} s"
            print(f"{':'.join(pair)}: {progress}", file=sys.stderr, flush=True)
    print("\n\n".join(page.tables(runs).values()))


if __name__ == "__main__":
    main()
