"""Fuzz the formula parser, the table layout or the model loader: `python fuzz/run.py formula -max_total_time=60`.

It needs `pip install -e ".[test]" atheris`. Further arguments go to libFuzzer. Any outcome but a result or a
LogitlabError stops the run, and its input is saved in the working folder; give that file's name to repeat it.
"""

import contextlib
import importlib
import pkgutil
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

from logitlab import numerics

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

# numba cannot compile instrumented code, so the kernels are imported first, as they are.
for module in pkgutil.walk_packages(numerics.__path__, f"{numerics.__name__}."):
    importlib.import_module(module.name)

with atheris.instrument_imports(include=["logitlab"]):
    import unruly

    import logitlab as ll


def main():
    with tempfile.TemporaryDirectory() as folder:
        targets = {
            "formula": unruly.use_formula,
            "table": lambda data: unruly.use_table(data, Path(folder, "table.csv")),
            "model": lambda data: unruly.use_model(data, Path(folder, "model.json")),
        }
        if len(sys.argv) < 2 or sys.argv[1] not in targets:
            sys.exit(__doc__)
        target = targets[sys.argv.pop(1)]

        def attempt(data):
            with contextlib.suppress(ll.LogitlabError):
                target(data)

        warnings.simplefilter("ignore")
        atheris.Setup([*sys.argv, "-max_len=80"], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
