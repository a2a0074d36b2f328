"""The calls that check a fit, score it and validate it."""

from concurrent.futures import Executor
from typing import Any

from logitlab.analysis.checks.residuals import Residuals, residuals
from logitlab.analysis.checks.run import Check, check
from logitlab.analysis.effects.partial import PartialEffects, partial_effects
from logitlab.analysis.scoring.evaluation import Evaluation, evaluate
from logitlab.analysis.scoring.importance import Importance, importance
from logitlab.analysis.scoring.roc import Roc, roc_of_arrays
from logitlab.analysis.scoring.schemes import Scheme
from logitlab.analysis.scoring.validation import Validation, validate
from logitlab.api.fields import Fields
from logitlab.errors import warned
from logitlab.reading.partitions import as_partitions
from logitlab.reading.table import without_missing


class CheckingCalls(Fields):
    __slots__ = ()

    def residuals(self, seed: int | None = None) -> Residuals:
        """Every kind of residual, with leverage and Cook's distance. The seed is for the quantile residuals.

        Examples
        --------
        >>> list(ll.fit("observed ~ voc", ll.example("sightability")).residuals().table)
        ['fitted', 'response', 'pearson', 'deviance', 'quantile', 'std_pearson', 'std_deviance', 'studentized',
         'leverage', 'cooks_distance']
        """
        return warned(residuals(self._fitted, seed))

    def check(
        self,
        groups: int = 10,
        seed: int | None = None,
        *,
        coordinates: tuple[str, str] | None = None,
        degrees: bool | None = None,
        replicates: int | None = None,
        executor: Executor | None = None,
    ) -> Check:
        """Run every check that suits the data. `.problems` lists what is wrong, worst first, each with its remedy.

        Parameters
        ----------
        groups : int
            For the Hosmer-Lemeshow test. Ties may make fewer.
        seed : int, optional
        coordinates : (str, str), optional
            The columns that place each row. This adds `.spatial`: Moran's I of the residuals, with its test, its
            correlogram and a size for `spatial_blocks`.
        degrees : bool, optional
            Whether they are longitude and latitude. By default they are if their names or a smooth of them say so.
        replicates : int, optional
            Simulations with refitting: 499, or 199 with group terms.
        executor : concurrent.futures.Executor, optional

        Examples
        --------
        >>> fit = ll.fit("positive ~ temp + ph + salt", ll.example("growth"), trials="tubes")
        >>> fit.check(seed=1).problems[0].finding
        'The effect of temp is curved, and the model has it straight (p < 0.001).'
        """
        return warned(check(self._fitted, groups, seed, replicates, executor, coordinates, degrees))

    def evaluate(
        self,
        new: Any = None,
        threshold: Any = 0.5,
        by: str | None = None,
        target: str = "population",
        level: float = 0.95,
    ) -> Evaluation:
        """Score the predictions: AUC, the Boyce index, the classification table with its TSS, calibration and bias.

        Parameters
        ----------
        new : table or path, optional
            Rows with the response. By default those that the model was fitted to, which flatter it.
        threshold : float, str or dict
            A row is positive at this probability or above. It may be a rule of `Roc.best`: "youden", "equal",
            "correct", "prevalence", `{"recall": 0.9}` or `{"costs": (1, 5)}`.
        by : str, optional
            A column by whose groups to give bias and AUC too.
        target : {"population", "typical", "group"}
        level : float

        Examples
        --------
        >>> result = ll.fit("observed ~ voc", ll.example("sightability")).evaluate(threshold="youden")
        >>> result.auc > 0.7 and result.sensitivity > 0.5
        True
        """
        if (partitions := self._fitted.partitions if new is None else as_partitions(new)) is not None:
            from logitlab.analysis.partitioned.evaluation import evaluate_partitions

            return warned(evaluate_partitions(self._fitted, partitions, threshold, by, target, level))
        table = None if new is None else without_missing(new, self._fitted.options.missing)
        return warned(evaluate(self._fitted, table, threshold, by, target, level))

    def validate(
        self,
        scheme: Scheme | None = None,
        seed: int | None = None,
        *,
        threshold: Any = 0.5,
        executor: Executor | None = None,
    ) -> Validation:
        """Score the model on held-out rows. Knots, scales and a chosen threshold are learned within each fold.

        The AUC compares only scores that come from one fit. If folds hold few rows or blocks, that takes further fits,
        with two folds held out together.

        Parameters
        ----------
        scheme : optional
            `folds`, `blocks`, `spatial_blocks`, `holdout` or `bootstrap`. By default ten folds, of whole groups if
            the model has group terms or clusters.
        seed : int, optional
        threshold : float, str or dict
            As in `evaluate`.
        executor : concurrent.futures.Executor, optional

        Examples
        --------
        >>> result = ll.fit("observed ~ voc", ll.example("sightability")).validate(seed=1)
        >>> list(result.table)
        ['fitted', 'held_out', 'fold_mean', 'fold_sd']
        """
        return warned(validate(self._fitted, scheme, seed, threshold, executor))

    def importance(
        self,
        scheme: Scheme | None = None,
        seed: int | None = None,
        *,
        new: Any = None,
        shuffles: int = 5,
        executor: Executor | None = None,
    ) -> Importance:
        """How much worse held-out rows are predicted when each predictor in turn is shuffled.

        Parameters
        ----------
        scheme : optional
            As in `validate`. The model is fitted again in each fold.
        seed : int, optional
        new : table or path, optional
            In place of a scheme: rows, with the response, that the model was not fitted to.
        shuffles : int
            How often each predictor is shuffled in each fold.
        executor : concurrent.futures.Executor, optional

        Examples
        --------
        >>> ll.fit("observed ~ group_size + voc", ll.example("sightability")).importance(seed=1).table.index[0]
        'voc'
        """
        table = None if new is None else without_missing(new, self._fitted.options.missing)
        return warned(importance(self._fitted, scheme, seed, table, shuffles, executor))

    def partial_effects(self, level: float = 0.95) -> PartialEffects:
        """What each smooth adds on the scale of the link. `plot` draws each curve and surface, with partial residuals.

        Examples
        --------
        >>> list(ll.fit("observed ~ s(voc)", ll.example("sightability")).partial_effects().table)
        ['smooth', 'x', 'estimate', 'lower', 'upper']
        """
        return warned(partial_effects(self._fitted, level))


def roc(
    observed: Any, score: Any, *, event: object = None, trials: Any = None, weights: Any = None, level: float = 0.95
) -> Roc:
    """The ROC curve of any score, and its area with DeLong's limits. Ties count one half.

    Parameters
    ----------
    observed : array
        The outcomes, in any form that a model's response may have.
    score : array
        Higher means that the event is more likely.
    event : optional
    trials, weights : array, optional
    level : float

    Examples
    --------
    >>> ll.roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).auc
    0.75
    """
    return warned(roc_of_arrays(observed, score, event, trials, weights, level))
