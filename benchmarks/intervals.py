"""Coverage of the default 95% limits and size of the default tests, on data simulated from known truth.

The studies are in known_truth/. (This file is not called coverage.py, since numba would import it as that package.)
"""

import argparse
import importlib
import os
import pkgutil
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import known_truth
from known_truth import page
from known_truth.study import STUDIES, kept_or_run

PAGE = Path(__file__).resolve().parents[1] / "docs" / "coverage.md"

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


def run_all(pairs, arguments):
    """The runs, in the order of the pairs. One that raises an error is reported and left out."""
    runs = {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        started = {pool.submit(kept_or_run, *pair, arguments.replicates, arguments.keep): pair for pair in pairs}
        for future in as_completed(started):
            if error := future.exception():
                progress = "".join(traceback.format_exception(error))
            else:
                runs[started[future]] = done = future.result()
                progress = f"{done.replicates:,} replicates, {done.refused} without a fit, {done.seconds:.0f} s"
            print(f"{':'.join(started[future])}: {progress}", file=sys.stderr, flush=True)
    return {pair: runs[pair] for pair in pairs if pair in runs}


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="study[:design,...]", help="by default all")
    parser.add_argument("--replicates", type=int, help="just so many, for a quick look")
    parser.add_argument("--jobs", type=int, default=1, help="processes; their number changes no figure")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/coverage.md")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="store results there, so that a run can be resumed")
    arguments = parser.parse_args()
    if arguments.write and (arguments.studies or arguments.replicates):
        parser.error("The page holds one whole run. With --write, leave out the studies and --replicates.")
    return arguments


def main():
    arguments = read_arguments()
    os.environ["LOGITLAB_THREADS"] = "1"
    pairs = chosen(arguments.studies)
    runs = run_all(pairs, arguments)
    print("\n\n".join(page.tables(runs).values()))
    if len(runs) < len(pairs):
        sys.exit("Some studies raised an error.")
    if arguments.write:
        PAGE.write_text(page.filled(PAGE.read_text("utf-8"), runs), "utf-8")


if __name__ == "__main__":
    main()
