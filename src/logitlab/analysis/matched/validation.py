"""Ranking the cases of sets that the model was not fitted to."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.analysis.matched.ranking import Ranking, measures_of, ranked_cases, ranking_of
from logitlab.analysis.result import Result
from logitlab.analysis.scoring.schemes import Blocks, Scheme, Split, folds
from logitlab.analysis.scoring.training import Trainer
from logitlab.design.sample import Sample
from logitlab.errors import ConvergenceError, NotApplicableError, Note, OptionError
from logitlab.models.fitted import Fitted
from logitlab.models.resampling import counted_failures
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.wording import counted

_SCORED = "scored"


@dataclass(frozen=True, repr=False, eq=False)
class RankValidation(Result):
    """`table` sets each measure on the `fitted` sets beside that on the `held_out` ones and that by `chance`, and gives
    its SD over folds. `folds` has each fold's measures and `status`. `auc` is the held-out one."""

    auc: float
    table: pd.DataFrame
    folds: pd.DataFrame
    fitted: Ranking
    held_out: Ranking
    scheme: str
    failed: int
    seed: int


def validate(fitted: Fitted, scheme: Scheme | None, seed: int | None, executor: Executor | None) -> RankValidation:
    """A scheme deals out sets as it would rows. Each set goes where its first case does."""
    sample, seed, cluster = fitted.sample, read_seed(seed), fitted.options.roles.cluster
    if sample.layout.counts.count == 1:
        raise NotApplicableError("There is only one set, so none can be held out. Use evaluate() on other sets.")
    if scheme is None:
        scheme = folds(min(10, sample.layout.counts.count)) if cluster is None else Blocks((cluster,))
    if not isinstance(scheme, Scheme):
        raise OptionError("scheme= takes ll.folds(), ll.blocks(), ll.spatial_blocks(), ll.holdout() or ll.bootstrap().")
    given, rows = fitted.places_in_given()
    with given.numbering_rows():
        units = _one_row_a_set(replace(sample, positions=rows), sample)
        splits = list(scheme.splits(units, given.frame, np.random.default_rng(seed)))
    done = run_jobs(_run_fold, (Trainer.of(fitted, seed), units), splits, title="Validating", executor=executor)
    scored, failures = [own for own in done if not isinstance(own, str)], [own for own in done if isinstance(own, str)]
    if not scored:
        raise ConvergenceError(f"No fold could be scored: {counted_failures(failures)}. Use fewer terms or more folds.")
    by_fold = pd.DataFrame(map(_row_of_fold, done), pd.Index([split.name for split in splits], name="fold"))
    own, held_out = ranking_of(ranked_cases(sample, fitted.estimate.coef)), ranking_of(pd.concat(scored))
    columns = {"fitted": own.table["value"], "held_out": held_out.table["value"], "chance": held_out.table["chance"]}
    table = pd.DataFrame(columns | {"fold_sd": by_fold[own.table.index].std()}).rename_axis("measure")
    words = scheme.words(len(splits)).replace("the rows", "the sets").replace("given rows", "given sets")
    words += ", in whole sets" if scheme.splits_groups else ""
    notes = _notes(fitted, scheme, failures, len(splits))
    return RankValidation(held_out.auc, table, by_fold, own, held_out, words, len(failures), seed, notes=notes)


def _one_row_a_set(placed: Sample, sample: Sample) -> Sample:
    first_cases = placed.take(sample.layout.first_cases)
    ones = np.ones(first_cases.rows)
    return replace(first_cases, events=ones, trials=ones, weights=None, sets=None)


def _run_fold(shared: tuple[Trainer, Sample], split: Split) -> pd.DataFrame | str:
    """The held-out cases with their ranks, or a few words on why there are none."""
    trainer, units = shared
    sample, layout = trainer.sample, trainer.sample.layout
    training, held, _ = split.frequencies(units)
    trained = trainer.train(layout.of_rows(training) * sample.frequencies)
    if isinstance(trained, str):
        return trained
    is_scored = np.isin(np.arange(units.rows), held)
    if trained.unseen is not None:
        is_scored &= layout.counts.sums(layout.sorted(trained.unseen)) == 0
    if not is_scored.any():
        return "held only unseen levels" if len(held) else "left out no set"
    return ranked_cases(trained.sample.take(layout.of_rows(is_scored)), trained.model.estimate.coef)


def _row_of_fold(cases: pd.DataFrame | str) -> dict[str, object]:
    if isinstance(cases, str):
        return {"status": cases, "sets": 0}
    return {"status": _SCORED, "sets": cases["set"].nunique(), **measures_of(cases)["value"]}


def _notes(fitted: Fitted, scheme: Scheme, failures: list[str], splits: int) -> tuple[Note, ...]:
    notes, cluster = [], fitted.options.roles.cluster
    if failures:
        text = f"Of {counted(splits, 'fold')}, {counted_failures(failures)}. The measures leave those out."
        notes.append(Note(text, "failed_folds", doubt=True))
    if cluster is not None and scheme.splits_groups:
        text = (
            f"Sets of one {cluster} fall on both sides, so this shows how well the model predicts for a known "
            f'{cluster}. For a new one, use ll.blocks("{cluster}").'
        )
        notes.append(Note(text, "split_groups", doubt=True))
    return tuple(notes)
