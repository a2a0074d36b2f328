"""How much each predictor matters: how much worse held-out rows are predicted once it is shuffled."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.analysis.scoring.measures import log_loss
from logitlab.analysis.scoring.schemes import Scheme, Split
from logitlab.analysis.scoring.scored import Scored, lengths_reveal_outcomes, score
from logitlab.analysis.scoring.training import Trained, Trainer
from logitlab.analysis.scoring.validation import SPLIT_GROUPS, splits_of
from logitlab.arguments import require_count
from logitlab.design.advancing import build_advancing, rows_by_unit, timeline_of
from logitlab.design.missing_codes import refuse_new_codes
from logitlab.design.sample import build_sample, used_columns
from logitlab.design.spec import DesignSpec, Predictors, Rows, build
from logitlab.errors import ConvergenceError, NotApplicableError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.population import UNWEIGHTED
from logitlab.models.resampling import counted_failures
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.table import Table
from logitlab.wording import counted

MOST_SHUFFLES = 1000
Predictor = tuple[str, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Importance(Result):
    """`table` has one row for each predictor, the most important first.

    `importance` is the rise in the held-out log loss when it is shuffled, `sd` its SD over folds, and `share`
    its part of all the rises. `auc_drop` is the fall in the AUC. `log_loss` is the loss with nothing shuffled.
    """

    table: pd.DataFrame
    log_loss: float
    scheme: str
    shuffles: int
    seed: int


class _Losses(NamedTuple):
    """Of one fold, with `size` trials and so many `pairs` of an event and a non-event."""

    size: float
    pairs: float
    log_loss: float
    rises: Floats
    drops: Floats


@dataclass(frozen=True)
class _Shuffler:
    predictors: list[Predictor]
    rows: Rows
    shuffles: int
    per_unit: bool = False

    def losses(self, trained: Trained, held: Ints, copies: Floats, donors: Floats, seed: int) -> _Losses:
        """Values come from all the `donors`, by their frequency, since within a block a predictor may hardly vary."""
        random, part = np.random.default_rng(seed), replace(trained.sample.take(held), weights=copies)

        def scored(built: Predictors) -> Scored:
            design = built.design if trained.kept is None else built.design.select(trained.kept)
            groups = tuple(
                replace(old, effects=new.effects) for old, new in zip(part.groups, built.groups, strict=True)
            )
            changed = replace(part, design=design, offset=built.offset, groups=groups)
            return score(trained.model, changed, "population", trained.weights, self.per_unit)

        def shuffled(names: Predictor) -> Scored:
            sources = random.permutation(_drawn_evenly(donors, len(held), random))
            # Only the whole fit's spec knows what is aliased: its record does not hold for a fold's own knots.
            if trained.model.spec.has_gaps:
                gaps = self._built(trained._replace(spec=trained.model.spec), names, sources, held, part.exposure)
                if gaps.inestimable is not None:  # Such a row keeps its own values.
                    sources = np.where(gaps.inestimable, held, sources)
            return scored(self._built(trained, names, sources, held, part.exposure))

        own = scored(self._built(trained, (), held, held, part.exposure))
        figures = [[_measures(shuffled(names)) for _ in range(self.shuffles)] for names in self.predictors]
        (loss, auc), (losses, aucs) = _measures(own), np.mean(figures, axis=1).T
        events, others = (float(counts.sum()) for counts in own.counts)
        return _Losses(events + others, events * others, loss, losses - loss, np.nan_to_num(auc - aucs))

    def _built(self, trained: Trained, names: Predictor, sources: Ints, held: Ints, times: Any) -> Predictors:
        columns = {name: column[sources if name in names else held] for name, column in self.rows.columns.items()}
        rows, steps = Rows(columns, {}, len(held)), trained.model.options.roles.advance
        if not steps:
            return build(trained.spec, rows)
        timeline = timeline_of(times)
        return build_advancing(trained.spec, rows_by_unit(rows, steps, timeline), timeline)


def _drawn_evenly(frequencies: Floats, count: int, random: np.random.Generator) -> Ints:
    """Rows in proportion to their frequency. If as many are drawn as there are, each comes once."""
    order = random.permutation(len(frequencies))
    ends = np.cumsum(frequencies[order])
    return np.asarray(order[np.searchsorted(ends, (np.arange(count) + random.random()) / count * ends[-1], "right")])


def _measures(scored: Scored) -> tuple[float, float]:
    return log_loss(scored), scored.ranking.area()[0] if scored.has_both_outcomes else np.nan


def predictors_of(spec: DesignSpec) -> list[Predictor]:
    """The table's columns. The two coordinates of a thin-plate surface are one place, and move together."""
    together = {
        name: term.smooth.columns
        for term in spec.formula.smooths
        if term.smooth is not None and term.smooth.function == "s" and len(term.smooth.arguments) == 2
        for name in term.smooth.columns
    }
    return list(dict.fromkeys(together.get(name, (name,)) for term in spec.live_terms for name in term.columns))


def _run_fold(shared: tuple[Trainer, _Shuffler], job: tuple[Split, int]) -> _Losses | str:
    (trainer, shuffler), (split, seed) = shared, job
    training, held, copies = split.frequencies(trainer.sample)
    trained = trainer.train(training)
    if isinstance(trained, str):
        return trained
    held, copies = trained.scorable(held, copies)
    if not len(held):
        return "held no row that could be scored"
    donors = trainer.fitted.population.trial_weights(trainer.sample)
    return shuffler.losses(trained, held, copies, donors if trained.unseen is None else donors * ~trained.unseen, seed)


def importance(
    fitted: Fitted, scheme: Scheme | None, seed: int | None, new: Table | None, shuffles: int, executor: Executor | None
) -> Importance:
    seed, shuffles = read_seed(seed), require_count("shuffles", shuffles, 1, MOST_SHUFFLES)
    random, predictors = np.random.default_rng(seed), predictors_of(fitted.spec)
    fitted.require_probabilities()
    if not predictors:
        raise NotApplicableError("The model has no predictors, so there is nothing to shuffle.")
    if new is not None:
        if scheme is not None:
            raise OptionError(f"Give either a scheme that holds rows out, or other rows in {keyword('new')}.")
        losses, notes = _on_new_rows(fitted, new, predictors, shuffles, seed)
        return _gathered([losses], predictors, "the given rows", shuffles, seed, notes)
    scheme, splits = splits_of(fitted, scheme, random)
    shared = Trainer.of(fitted, seed), _Shuffler(predictors, fitted.used_columns(), shuffles)
    jobs = list(zip(splits, random.integers(0, 2**62, len(splits)).tolist(), strict=True))
    done = run_jobs(_run_fold, shared, jobs, title="Shuffling", executor=executor)
    folds, failures = [own for own in done if isinstance(own, _Losses)], [own for own in done if isinstance(own, str)]
    if not folds:
        raise ConvergenceError(f"No fold could be scored: {counted_failures(failures)}. Use fewer terms or more folds.")
    notes = [SPLIT_GROUPS] if fitted.has_dependent_rows and scheme.splits_groups else []
    if failures:
        text = f"Of {counted(len(done), 'fold')}, {counted_failures(failures)}. Their rows are not in the figures."
        notes.append(Note(text, "failed_folds", doubt=True))
    return _gathered(folds, predictors, scheme.words(len(splits)), shuffles, seed, notes)


def _on_new_rows(
    fitted: Fitted, new: Table, predictors: list[Predictor], shuffles: int, seed: int
) -> tuple[_Losses, list[Note]]:
    sample, notes = build_sample(fitted.spec, fitted.response, new, fitted.options.roles)
    refuse_new_codes(fitted.spec, sample, new.frame, fitted.options.roles, fitted.options.missing)
    rows = used_columns(fitted.spec, sample, new.frame, None)
    shuffler = _Shuffler(predictors, rows, shuffles, lengths_reveal_outcomes(fitted, sample))
    trained, every = Trained(fitted, sample, UNWEIGHTED, fitted.spec), np.arange(sample.rows)
    return shuffler.losses(trained, every, sample.frequencies, sample.weighted(sample.trials), seed), notes


def _gathered(
    folds: list[_Losses], predictors: list[Predictor], scheme: str, shuffles: int, seed: int, notes: list[Note]
) -> Importance:
    sizes, pairs, losses, rises, drops = map(np.array, zip(*folds, strict=True))
    rise = np.average(rises, axis=0, weights=sizes)
    gain = np.maximum(rise, 0)
    columns = {
        "importance": rise,
        "sd": rises.std(axis=0, ddof=1) if len(folds) > 1 else np.nan,
        "share": gain / gain.sum() if gain.any() else np.nan,
        "auc_drop": np.average(drops, axis=0, weights=pairs) if pairs.any() else np.nan,
    }
    table = pd.DataFrame(columns, pd.Index([", ".join(names) for names in predictors], name="predictor"))
    table = table.sort_values("importance", ascending=False, kind="stable")
    return Importance(table, float(np.average(losses, weights=sizes)), scheme, shuffles, seed, notes=tuple(notes))
