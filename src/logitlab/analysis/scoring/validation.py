"""Scoring a model on rows that it was not fitted to."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.analysis.scoring.classification import Rule, read_threshold
from logitlab.analysis.scoring.clusters import fitted_clusters
from logitlab.analysis.scoring.evaluation import PER_UNIT, SHARES_AS_TRIALS, Evaluation, evaluation_of
from logitlab.analysis.scoring.measures import measures_of
from logitlab.analysis.scoring.pairs import Ranked, mean_roc, needs_pairs, pairs_of_folds, ranked_across, ranked_within
from logitlab.analysis.scoring.schemes import Blocks, Scheme, Split, folds, has_whole_copies, resampled_groups
from logitlab.analysis.scoring.scored import Scored, score
from logitlab.analysis.scoring.training import Trainer
from logitlab.design.sample import Sample
from logitlab.errors import ConvergenceError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.exposure import SPANS
from logitlab.models.fitted import Fitted
from logitlab.models.resampling import SEPARATED, counted_failures
from logitlab.numerics.arrays import Ints
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.wording import counted

# Repeats and resamples are pooled up to this many scored rows; each has its own measures all the same.
_MOST_POOLED = 2_000_000
# The share of the rows that a bootstrap sample leaves out.
_LEFT_OUT = math.exp(-1)
_SHOWN = (
    "rmse",
    "mae",
    "auc",
    "average_precision",
    "boyce",
    "brier",
    "log_loss",
    "calibration_intercept",
    "calibration_slope",
    "bias",
)
_SHOWN_AT_THRESHOLD = ("sensitivity", "specificity", "precision", "f1", "correct", "kappa", "tss")
SPLIT_GROUPS = Note(
    "These folds split groups, which flatters the model. ll.blocks() keeps them whole.", "split_groups", doubt=True
)
_SCORED, _ONE_CLASS, _UNSEEN = "scored", "holds one class", "held only unseen levels"


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Result):
    """`table` sets each measure on the `fitted` rows beside that on the `held_out` rows, and gives its mean and SD over
    folds. `folds` has each fold's measures and `status`. `auc` and `brier` are the held-out ones.

    `auc` compares only scores that come from one fit. `pooled_auc` ranks those of all folds together, and runs low.
    `rule` names the rule that chose a threshold in each fold, if one did. With `interval=`, `per_unit` has the held-out
    probabilities for one unit of time.
    """

    auc: float | None
    brier: float
    table: pd.DataFrame
    folds: pd.DataFrame
    fitted: Evaluation
    held_out: Evaluation
    scheme: str
    failed: int
    seed: int
    pooled_auc: float | None
    rule: str | None
    per_unit: Scored | None = field(repr=False)


class _FoldJob(NamedTuple):
    """`pooled` asks for the held-out scores, and `alone` for those of the training rows too."""

    split: Split
    threshold: float | Rule
    pooled: bool
    alone: bool


class _Fold(NamedTuple):
    """`measures` is the fold's row in the table, and `rows` are the places in the sample of its `scored` rows."""

    measures: dict[str, Any]
    ranked: Sequence[Ranked] = ()
    rows: Ints | None = None
    scored: Scored | None = None
    per_unit: Scored | None = None
    training: Scored | None = None


def validate(
    fitted: Fitted, scheme: Scheme | None, seed: int | None, threshold: Any = 0.5, executor: Executor | None = None
) -> Validation:
    sample, seed, rule = fitted.sample, read_seed(seed), read_threshold(threshold)
    random, trainer = np.random.default_rng(seed), Trainer.of(fitted, seed)
    scheme, splits = splits_of(fitted, scheme, random)
    done = run_jobs(_run_fold, trainer, _fold_jobs(splits, sample, rule), title="Validating", executor=executor)
    table = pd.DataFrame([fold.measures for fold in done], pd.Index([split.name for split in splits], name="fold"))
    failures = table["status"][~table["status"].isin([_SCORED, _ONE_CLASS])]
    if (table["status"] == _UNSEEN).all():
        raise OptionError(
            "Every held-out row has a level that the other rows lack, as when the blocks are a predictor too. Make "
            "that column a group term, or hold out rows in another way.",
            "unseen_level",
        )
    if not any(fold.scored for fold in done):
        raise ConvergenceError(
            f"No fold could be scored: {counted_failures(failures)}. Use fewer terms, more folds, or "
            f"{keyword('method', 'firth')}."
        )
    notes = _notes(fitted, scheme, table, failures)
    ranked = [comparison for fold in done for comparison in fold.ranked]
    if needs_pairs(splits):
        pairs = pairs_of_folds(splits, sample, fitted.method.refits_quickly, random)
        across = run_jobs(_run_pair, trainer, pairs, title="Holding out pairs", executor=executor)
        ranked = [comparison for own in across for comparison in own] or ranked
        notes.append(_note_on_pairs(sum(map(bool, across)), len(pairs), bool(ranked)))
    pooled = _pooled_evaluation(fitted, done)
    own, held_out = (
        evaluation_of(done[0].training or _own_scores(fitted), rule, fitted.event_label),
        _with_auc(pooled, ranked),
    )
    names = [name for name in (*_SHOWN, *_SHOWN_AT_THRESHOLD) if name in own.table.index]
    sides = pd.DataFrame({"fitted": own.table["value"], "held_out": held_out.table["value"]})
    per_unit = [fold.per_unit for fold in done if fold.per_unit is not None]
    return Validation(
        auc=held_out.auc,
        brier=held_out.brier,
        table=sides.loc[names].assign(fold_mean=table[names].mean(), fold_sd=table[names].std()),
        folds=table,
        fitted=own,
        held_out=held_out,
        scheme=scheme.words(len(splits)),
        failed=len(failures),
        seed=seed,
        pooled_auc=pooled.auc,
        rule=rule.name if isinstance(rule, Rule) else None,
        per_unit=Scored.joined(per_unit) if per_unit else None,
        notes=tuple(notes),
    )


def splits_of(fitted: Fitted, scheme: Scheme | None, random: np.random.Generator) -> tuple[Scheme, list[Split]]:
    """The scheme, or the default one, and the sets of rows that it holds out."""
    scheme = default_scheme(fitted) if scheme is None else scheme
    if not isinstance(scheme, Scheme):
        raise OptionError("scheme= takes ll.folds(), ll.blocks(), ll.spatial_blocks(), ll.holdout() or ll.bootstrap().")
    given, rows = fitted.places_in_given()
    with given.numbering_rows():  # A mask or positions refer to the user's whole table.
        return scheme, list(scheme.splits(replace(fitted.sample, positions=rows), given.frame, random))


def default_scheme(fitted: Fitted) -> Scheme:
    """Ten folds; of whole groups, those of the coarsest grouping, where the model has any."""
    sample = fitted.sample
    if sample.groups:
        size, place = min((group.size, place) for place, group in enumerate(sample.groups))
        return Blocks(fitted.spec.formula.groups[place].factors, min(size, 10))
    if sample.clusters is not None:
        return Blocks((str(fitted.options.roles.cluster),), min(int(sample.clusters.max()) + 1, 10))
    return folds(min(10, max(round(sample.nobs) if has_whole_copies(sample) else sample.rows, 2)))


def _fold_jobs(splits: list[Split], sample: Sample, threshold: float | Rule) -> list[_FoldJob]:
    jobs, rows_so_far = [], 0.0
    for split in splits:
        jobs.append(_FoldJob(split, threshold, rows_so_far < max(_MOST_POOLED, sample.rows), len(splits) == 1))
        rows_so_far += len(split.rows) or _LEFT_OUT * sample.rows
    return jobs


def _run_fold(trainer: Trainer, job: _FoldJob) -> _Fold:
    training, every_held, copies = job.split.frequencies(trainer.sample)
    measures: dict[str, Any] = {"n": float(np.sum(copies * trainer.sample.trials[every_held])), "unseen": 0}
    trained = trainer.train(training)
    if isinstance(trained, str):
        return _Fold(measures | {"status": trained})
    held, copies = trained.scorable(every_held, copies)
    measures["unseen"] = len(every_held) - len(held)
    if not len(held):
        return _Fold(measures | {"status": _UNSEEN if measures["unseen"] else "held no row"})
    threshold, own = job.threshold, None
    if job.alone or isinstance(threshold, Rule):
        own = trained.scored(np.flatnonzero(training), training[training > 0])
        threshold = threshold.threshold(own.tally) if isinstance(threshold, Rule) else threshold
    scored = trained.scored(held, copies)
    scored_rows = scored.by_score(held)
    measures |= {"status": _SCORED if scored.has_both_outcomes else _ONE_CLASS, "threshold": threshold}
    fold = _Fold(
        measures | measures_of(scored, threshold), _ranked_in_fold(job.split, trainer.sample, scored_rows, scored)
    )
    if not job.pooled:
        return fold
    return fold._replace(
        rows=scored_rows,
        scored=scored.take(slice(None)),  # A copy without its sorted scores, which would double what is sent back.
        per_unit=trained.scored(held, copies, per_unit=True) if trainer.fitted.is_timed else None,
        training=own if job.alone else None,
    )


def _ranked_in_fold(split: Split, sample: Sample, held: Ints, scored: Scored) -> list[Ranked]:
    """A bootstrap may leave out few groups. They are then cut in two halves, so that no pair lies within a group."""
    if split.resample is None or (groups := resampled_groups(sample)) is None:
        return ranked_within(scored)
    left_out, places = np.unique(groups[held], return_inverse=True)
    first_half = np.random.default_rng(split.resample).permutation(len(left_out))[places] < len(left_out) / 2
    return ranked_across(scored.take(first_half), scored.take(~first_half))


def _run_pair(trainer: Trainer, pair: tuple[Split, Split]) -> list[Ranked]:
    trained = trainer.train(pair[0].joined(pair[1]).frequencies(trainer.sample)[0])
    if isinstance(trained, str):
        return []
    first, second = (trained.scorable(split.rows, split.copies) for split in pair)
    if not len(first[0]) or not len(second[0]):
        return []
    return ranked_across(trained.scored(*first), trained.scored(*second))


def _own_scores(fitted: Fitted) -> Scored:
    sample = fitted.sample
    scored = score(fitted, sample, "population", fitted.population.class_weights(sample))
    return scored.within(fitted_clusters(sample)).of_rows(fitted.identity_of(fitted.table, sample))


def _pooled_evaluation(fitted: Fitted, done: list[_Fold]) -> Evaluation:
    """All held-out rows, each at its fold's threshold. Repeats are scaled back to the size of the data."""
    kept, sample = [fold for fold in done if fold.rows is not None], fitted.sample
    scored = Scored.joined([fold.scored for fold in kept if fold.scored is not None])
    rows = [fold.rows for fold in kept if fold.rows is not None]
    identity = replace(fitted.identity_of(fitted.table, sample), rows=sample.table_rows[np.concatenate(rows)])
    repeats = sum(fold.measures["n"] for fold in kept) / sample.weighted(sample.trials).sum()
    if repeats > 1 + 1e-9:
        copies = None if scored.copies is None else scored.copies / repeats
        scored = replace(scored, events=scored.events / repeats, others=scored.others / repeats, copies=copies)
    thresholds = np.repeat([fold.measures["threshold"] for fold in kept], [len(own) for own in rows])
    return evaluation_of(replace(scored, identity=identity), thresholds, fitted.event_label)


def _with_auc(pooled: Evaluation, ranked: Sequence[Ranked]) -> Evaluation:
    table = pooled.table.copy()
    if pooled.roc is None or not ranked:
        table.loc["auc", "value"] = np.nan
        return replace(pooled, auc=None, roc=None, table=table)
    auc, curve = mean_roc(ranked)
    table.loc["auc", "value"] = auc
    return replace(pooled, auc=auc, roc=pooled.roc.with_area(auc, curve), table=table)


def _note_on_pairs(used: int, tried: int, has_auc: bool) -> Note:
    if used:
        text = f"The AUC compares rows of two folds that were held out together, in {counted(used, 'further fit')}"
        text += "." if used == tried else f"; {tried - used} more gave no comparison."
        return Note(text, "paired_folds")
    text = "No two folds could be held out together, so "
    text += "the AUC compares only rows of the same fold." if has_auc else "there is no held-out AUC."
    return Note(text + " Use more folds or more blocks.", "unpaired_folds", doubt=True)


def _notes(fitted: Fitted, scheme: Scheme, table: pd.DataFrame, failures: pd.Series) -> list[Note]:
    notes = []
    if len(failures):
        text = (
            f"Of {counted(len(table), 'fold')}, {counted_failures(failures)}. Their rows are not in the held-out "
            "figures"
        )
        text += f"; {keyword('method', 'firth')} avoids separation." if (failures == SEPARATED).any() else "."
        notes.append(Note(text, "failed_folds", doubt=True))
    if unseen := table["unseen"].sum():
        text = f"{counted(unseen, 'held-out row')} had a level unseen in the rest of the data, and could not be scored."
        notes.append(Note(text + " Merge rare levels.", "unseen_level", doubt=True))
    if single := (table["status"] == _ONE_CLASS).sum():
        text = f"{counted(single, 'fold')} held one class. Such rows are pooled, but give no AUC of their own."
        notes.append(Note(text, "one_outcome"))
    if fitted.has_note(SPANS):
        notes.append(PER_UNIT)
    if fitted.family.continuous:
        notes.append(SHARES_AS_TRIALS)
    if fitted.estimate.groups:
        notes.append(
            Note("Held-out rows get the population-average prediction, as rows of a new group would.", "target")
        )
    if fitted.has_dependent_rows and scheme.splits_groups:
        notes.append(SPLIT_GROUPS)
    return notes
