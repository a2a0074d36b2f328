"""The false alarms of `check()` under true models, and the bias of the held-out AUC."""

import sys
import warnings
from pathlib import Path

import logitlab as ll

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import true_models

STUDIES = 300


def alarms():
    for layout in true_models.LAYOUTS:
        studies = STUDIES // 5 if "groups" in layout else STUDIES
        share = true_models.false_alarms(layout, studies) / studies
        print(
            f"| {layout} | {100 * share:.1f} ± {100 * (share * (1 - share) / studies) ** 0.5:.1f} | {studies} |",
            flush=True,
        )


def aucs():
    for design in true_models.DESIGNS:
        found = true_models.held_out_aucs(design, STUDIES)
        means, error = found.mean(), (found["default"] - found["new"]).sem()
        print(
            f"| {design} | {means['new']:.3f} | {means['default']:.3f} ± {error:.3f} | {means['pooled']:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.LogitlabWarning)
    for part in (alarms, aucs):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
