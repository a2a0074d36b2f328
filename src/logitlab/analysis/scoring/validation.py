"""Scoring a model on rows that it was not fitted to."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.grid import fitted_rows
from logitlab.analysis.engine.targets import chances_of
from logitlab.analysis.result import Result
from logitlab.analysis.scoring.classification import Rule, read_threshold
from logitlab.analysis.scoring.clusters import fitted_clusters
from logitlab.analysis.scoring.evaluation import Evaluation, evaluation_of, measures_of, population_weights, score
from logitlab.analysis.scoring.schemes import Blocks, Scheme, Split, folds
from logitlab.analysis.scoring.scored import Scored
from logitlab.design.expressions import Evaluator
from logitlab.design.sample import Sample
from logitlab.design.spec import Rows, build, keep_rows
from logitlab.errors import ConvergenceError, LogitlabError, Note, OptionError, counted, listing
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit_estimable
from logitlab.models.options import with_seed
from logitlab.models.resampling import failure_of, with_frequencies
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.linalg.basis import Basis, find_basis
from logitlab.numerics.optimize import newton
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.runtime.seeds import read_seed

# Repeats and resamples are pooled up to this many scored rows; each has its own measures all the same.
_MOST_POOLED = 2_000_000
# The last Newton step then leaves about 1e-5 SE on a million rows, and far less on few.
_FOLD_TOLERANCE = 1e-10
_LARGE = 50_000
_SHOWN = ("auc", "average_precision", "brier", "log_loss", "calibration_intercept", "calibration_slope", "bias")
_SHOWN_AT_THRESHOLD = ("sensitivity", "specificity", "precision", "f1", "correct", "kappa", "tss")


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Result):
    """`table` sets each measure on the `fitted` rows beside that on all `held_out` rows pooled, and gives its mean
    and SD over folds. `folds` has each fold's measures and `status`. `auc` and `brier` are the held-out ones.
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


class _Fold(NamedTuple):
    row: dict[str, Any]
    scored: Scored | None = None


@dataclass(frozen=True)
class _Task:
    """A fit without its table, its sample, and its predictors' columns if constants must be learned again."""

    fitted: Fitted
    sample: Sample
    rows: Rows | None
    threshold: float | Rule
    weights: tuple[float, float]

    @cached_property
    def basis(self) -> Basis:
        return find_basis(self.sample.design, self.sample.intercept)

    def relearned(self, training: Floats) -> Sample:
        """All rows, with the centres and knots of the training rows."""
        if self.rows is None:
            return self.sample
        spec, own = self.fitted.spec, keep_rows(self.rows, training > 0)
        weights = training[training > 0]
        learner = Evaluator(
            own.columns, own.count, own.positions, learning=True, weights=None if (weights == 1).all() else weights
        )
        for node in spec.formula.variables:
            learner.variable(node)
        built = build(replace(spec, constants=learner.constants), self.rows)
        groups = tuple(
            replace(old, effects=new.effects) for old, new in zip(self.sample.groups, built.groups, strict=True)
        )
        return replace(self.sample, design=built.design, offset=built.offset, groups=groups)

    def in_place(self, training: Floats) -> Estimate | None:
        """A large plain fit on the rows where they lie, the held-out ones weighing nothing. None if in any doubt."""
        fitted, sample = self.fitted, self.sample
        if sample.rows < _LARGE or fitted.method.name != "ml" or self.rows is not None or fitted.options.prevalence:
            return None
        likelihood = log_likelihood(self.basis.design, replace(sample, weights=training).outcome(fitted.link))
        start = self.basis.to_working(fitted.estimate.coef)
        optimum = newton.maximize(likelihood, start, 4, _FOLD_TOLERANCE)
        moved = np.abs(optimum.point - start).max()
        sound = optimum.status == newton.SETTLED and moved < 1
        return replace(fitted.estimate, coef=self.basis.transform @ optimum.point) if sound else None


def validate(
    fitted: Fitted, scheme: Scheme | None, seed: int | None, threshold: Any = 0.5, executor: Executor | None = None
) -> Validation:
    sample, seed, rule = fitted.sample, read_seed(seed), read_threshold(threshold)
    scheme = default_scheme(fitted) if scheme is None else scheme
    if not isinstance(scheme, Scheme):
        raise OptionError("scheme= takes ll.folds(), ll.blocks(), ll.spatial_blocks(), ll.holdout() or ll.bootstrap().")
    splits = list(scheme.splits(sample, fitted.table.frame, np.random.default_rng(seed)))
    bare = replace(fitted, data=None, options=replace(with_seed(fitted.options, seed), robust=None))
    task = _Task(bare, sample, fitted_rows(fitted) if fitted.spec.constants else None, rule, population_weights(fitted))
    before = np.cumsum([0, *(len(split.rows) or 0.37 * sample.rows for split in splits)])
    jobs = [(split, count < max(_MOST_POOLED, sample.rows)) for split, count in zip(splits, before, strict=False)]
    done = run_jobs(_run_fold, task, jobs, title="Validating", executor=executor)
    table = pd.DataFrame([fold.row for fold in done], pd.Index([split.name for split in splits], name="fold"))
    failures = listing(
        f"{count:,} {status}" for status, count in table["status"].value_counts().items() if status not in _SCORED
    )
    if not any(fold.scored for fold in done):
        raise ConvergenceError(f'No fold could be scored: {failures}. Use fewer terms, more folds, or method="firth".')
    scored = replace(score(fitted, sample, "population", reweighted=True), clusters=fitted_clusters(sample))
    own = evaluation_of(scored, rule, fitted.event_label)
    held_out = evaluation_of(*_pooled(done, sample), fitted.event_label)
    names = [*_SHOWN, *_SHOWN_AT_THRESHOLD]
    sides = {"fitted": own.table["value"], "held_out": held_out.table["value"]}
    summary = pd.DataFrame(sides).loc[names].assign(fold_mean=table[names].mean(), fold_sd=table[names].std())
    notes = _notes(fitted, scheme, table, failures)
    failed = int((~table["status"].isin(_SCORED)).sum())
    return Validation(
        held_out.auc,
        held_out.brier,
        summary,
        table,
        own,
        held_out,
        scheme.words(len(splits)),
        failed,
        seed,
        notes=notes,
    )


def default_scheme(fitted: Fitted) -> Scheme:
    """Ten folds; of whole groups, those of the coarsest grouping, where the model has any."""
    sample = fitted.sample
    if sample.groups:
        size, place = min((group.size, place) for place, group in enumerate(sample.groups))
        return Blocks(fitted.spec.formula.groups[place].factors, min(size, 10))
    if sample.clusters is not None:
        return Blocks((str(fitted.options.roles.cluster),), min(int(sample.clusters.max()) + 1, 10))
    return folds(min(10, max(sample.rows, 2)))


_SCORED = ("scored", "holds one class")


def _run_fold(task: _Task, job: tuple[Split, bool]) -> _Fold:
    split, pooled = job
    training, held, copies = split.frequencies(task.sample)
    row: dict[str, Any] = {"n": float(np.sum(copies * task.sample.trials[held])), "unseen": 0}
    try:
        sample, estimate = task.relearned(training), task.in_place(training)
        if estimate is None:
            part = with_frequencies(sample, training)
            if not 0 < part.events.sum() < part.trials.sum():
                return _Fold(row | {"status": "left one class to fit"})
            estimate, kept = refit_estimable(part, task.fitted.options, task.fitted.estimate, task.fitted.spec)
            if len(kept) < sample.design.width:
                seen = _estimable(sample, training, held, len(kept))
                sample, held, copies, row["unseen"] = sample.select(kept), held[seen], copies[seen], int((~seen).sum())
    except LogitlabError as error:
        return _Fold(row | {"status": failure_of(error)})
    if not len(held):
        return _Fold(row | {"status": "held only unseen levels" if row["unseen"] else "held no row"})
    model, threshold = replace(task.fitted, estimate=estimate), task.threshold
    if isinstance(threshold, Rule):
        threshold = threshold.threshold(
            _scored(model, sample, np.flatnonzero(training), training[training > 0], task.weights).tally
        )
    scored = _scored(model, sample, held, copies, task.weights)
    row |= {"status": _SCORED[not min(scored.ranking.sizes)], "threshold": threshold} | measures_of(scored, threshold)
    return _Fold(row, scored.take(slice(None)) if pooled else None)


def _scored(model: Fitted, sample: Sample, rows: Ints, copies: Floats, weights: tuple[float, float]) -> Scored:
    events, trials = sample.events[rows], sample.trials[rows]
    exposure = None if sample.exposure is None else sample.exposure[rows]
    if sample.groups or model.estimate.draws is not None:
        chances = chances_of(model, sample.predictors.take(rows), "population", exposure).probability
    else:  # A pass over all rows is quicker than gathering a tenth of them.
        chances = model.link.probability(sample.design.times(model.estimate.coef, sample.offset)[rows], exposure)
    clusters = tuple(codes[rows] for codes in fitted_clusters(sample))
    return Scored(chances, copies * events, copies * (trials - events), weights, clusters)


def _estimable(sample: Sample, training: Floats, held: Ints, rank: int) -> Mask:
    """Which held-out rows lie in the span of the training rows. One with an unseen level does not."""
    design = find_basis(sample.design, sample.intercept).design
    unknown = np.linalg.eigh(design.gram(training)).eigenvectors[:, : design.width - rank]
    return np.asarray(design.take(held).row_variances(unknown) < 1e-10)


def _pooled(done: list[_Fold], sample: Sample) -> tuple[Scored, Floats]:
    """All held-out rows with their folds' thresholds. Repeats are scaled back to the size of the data."""
    parts = [(fold.scored, fold.row["threshold"]) for fold in done if fold.scored is not None]
    scores, events, others = (
        np.concatenate([getattr(own, name) for own, _ in parts]) for name in ("scores", "events", "others")
    )
    repeats = (events.sum() + others.sum()) / sample.weighted(sample.trials).sum()
    if repeats > 1 + 1e-9:
        events, others = events / repeats, others / repeats
    thresholds = np.repeat([threshold for _, threshold in parts], [len(own.scores) for own, _ in parts])
    clusters = tuple(map(np.concatenate, zip(*(own.clusters for own, _ in parts), strict=True)))
    return Scored(scores, events, others, parts[0][0].weights, clusters), thresholds


def _notes(fitted: Fitted, scheme: Scheme, table: pd.DataFrame, failures: str) -> tuple[Note, ...]:
    notes = []
    if failures:
        text = f"Of {counted(len(table), 'fold')}, {failures}. Their rows are not in the held-out figures"
        notes.append(
            Note(text + ('; method="firth" avoids separation.' if "separated" in failures else "."), doubt=True)
        )
    if unseen := table["unseen"].sum():
        text = f"{counted(unseen, 'held-out row')} had a level unseen in the rest of the data, and could not be scored."
        notes.append(Note(text + " Merge rare levels.", doubt=True))
    if single := (table["status"] == _SCORED[1]).sum():
        notes.append(
            Note(f"{counted(single, 'fold')} held one class. Such rows are pooled, but give no AUC of their own.")
        )
    if fitted.estimate.groups:
        notes.append(Note("Held-out rows get the population-average prediction, as rows of a new group would."))
    if (fitted.estimate.groups or fitted.options.roles.cluster) and isinstance(scheme, type(folds())):
        notes.append(
            Note("These folds split groups, which flatters the model. ll.blocks() keeps them whole.", doubt=True)
        )
    return tuple(notes)
