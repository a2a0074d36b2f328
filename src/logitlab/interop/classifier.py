"""A fit in the form that scikit-learn's pipelines and searches expect."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from logitlab.analysis.engine.answers import each_row
from logitlab.analysis.engine.question import read_target
from logitlab.analysis.engine.scenario import Scenario, given_rows
from logitlab.api.fit import Fit
from logitlab.arguments import require_choice
from logitlab.design.formula import INTERCEPT
from logitlab.design.sample import formula_for
from logitlab.design.sets import needs_probabilities
from logitlab.design.syntax import spell_name
from logitlab.design.used_rows import Roles
from logitlab.errors import DataError, Note, SeparationError, warn
from logitlab.messages import ROWS, THOSE_ROWS
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.options import read_options
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.links import LOGIT_LINK
from logitlab.reading.cells import label
from logitlab.reading.table import Table, as_table
from logitlab.wording import listing, quoted


class InputError(DataError, ValueError):
    """Bad input, as both logitlab and scikit-learn expect it to be raised."""


class LogitClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression for two classes, unpenalized by default. The event is `classes_[1]`.

    Parameters
    ----------
    formula : str, optional
        The right-hand side, such as `"ns(depth, df = 3) + habitat + (1 | site)"`. By default every column enters
        as it is. The columns of an array are named x0, x1, ... A name before a `~` is given to `y`.
    link : {"logit", "probit", "cloglog"}
    method : str or method object, optional
    prevalence : float, optional
        These three are as in `logitlab.fit`.
    on_separation : {"firth", "raise"}
        Where the classes are separable and maximum likelihood has no answer: warn and use Firth's method, or
        raise `SeparationError`.

    Attributes
    ----------
    fit_ : Fit
        The fitted model, with its summary, limits and checks.
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, n_terms)
        One for each column of the design but the intercept, named in `coef_names_`. An aliased column has 0.
    intercept_ : ndarray of shape (1,)

    Examples
    --------
    >>> from logitlab.sklearn import LogitClassifier
    >>> data = ll.example("sightability")
    >>> model = LogitClassifier("voc + factor(year)").fit(data[["voc", "year"]], data["observed"])
    >>> model.predict_proba(data[["voc", "year"]]).shape
    (150, 2)
    >>> list(model.fit_.coef.index)
    ['(Intercept)', 'voc', 'factor(year)2022', 'factor(year)2023']
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        link: str = "logit",
        method: Any = None,
        prevalence: float | None = None,
        on_separation: str = "firth",
    ) -> None:
        self.formula = formula
        self.link = link
        self.method = method
        self.prevalence = prevalence
        self.on_separation = on_separation

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of `X`. `sample_weight` says how many times each row counts."""
        require_choice("on_separation", self.on_separation, ("firth", "raise"))
        frame = self._frame(X, reset=True)
        classes, codes = _read_classes(y)
        check_consistent_length(frame, codes)
        response, formula = _full_formula(self.formula, frame)
        frame[response] = pd.Categorical.from_codes(codes, list(map(label, classes.tolist())))
        options: dict[str, Any] = {"event": classes[1], "link": self.link, "prevalence": self.prevalence}
        if formula_for(formula, frame, Roles())[0].strata:
            raise needs_probabilities()
        options["matched"] = False  # It has no such option, and strata() is no remedy here.
        if sample_weight is not None:
            options["weights"] = _unused_name("sample_weight", frame)
            frame[options["weights"]] = _read_weights(sample_weight, codes)
        fitted = self._fitted(formula, Table(frame), options)
        _refuse_gaps(fitted.sample.positions, frame, options.get("weights"))
        # Scikit-learn's weights are seldom whole, and that doubt concerns only the standard errors.
        warn(note for note in fitted.notes if note.code != "fractional_weights")
        self.classes_, self.fit_ = classes, Fit(fitted)
        coef = self.fit_.coef.reindex(fitted.spec.coding.names, fill_value=0.0)
        slopes = coef.drop(INTERCEPT, errors="ignore")
        self.intercept_ = np.array([coef.get(INTERCEPT, 0.0)])
        self.coef_, self.coef_names_ = np.array([slopes]), slopes.index.to_numpy(object)
        return self

    def _fitted(self, formula: str, table: Table, options: dict[str, Any]) -> Fitted:
        try:
            return fit_table(formula, table, read_options(**options, method=self.method))
        except SeparationError as error:
            if self.on_separation == "raise" or error.remedy.get("method") != "firth":
                raise
            text = (
                f"The classes are separable, so {listing(error.infinite_terms)} would be infinite. Firth's method "
                'was used instead. Choose it with method="firth", or refuse such data with on_separation="raise".'
            )
        except DataError as error:
            if error.code != "missing_code" or "missing" in options:
                raise
            if error.columns == (options.get("weights"),):  # A weight of 999 balances a class of one in 1,000.
                return self._fitted(formula, table, options | {"missing": []})
            raise _code_error(error) from None
        fitted = fit_table(formula, table, read_options(**options, method="firth"))
        return replace(fitted, notes=(*fitted.notes, Note(text, "separation", doubt=True)))

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame keeps its texts and categories. Anything else must be numbers."""
        if not hasattr(X, "columns"):
            frame = pd.DataFrame(validate_data(self, X, reset=reset, dtype=np.float64), copy=True)
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_table(X).frame
        unnamed = [f"x{place}" for place in range(frame.shape[1])]
        return frame.set_axis(list(getattr(self, "feature_names_in_", unnamed)), axis=1)

    def _scenario(self, X: Any) -> tuple[Fitted, Scenario]:
        check_is_fitted(self)
        fitted = self.fit_._fitted
        rows = given_rows(fitted, Table(self._frame(X, reset=False)))
        _refuse_gaps(rows.positions, rows.frame)
        if (gaps := rows.scenario.predictors.inestimable) is not None and gaps.any():
            raise InputError(
                f"The fitted data have no such combination of predictors as in {ROWS}. Fit without that interaction.",
                "not_estimable",
                rows=np.flatnonzero(gaps),
            )
        return fitted, rows.scenario

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        probability = _probability(*self._scenario(X))
        return np.column_stack([1 - probability, probability])

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        log_odds = self.decision_function(X)
        return np.asarray(-np.logaddexp(0.0, np.column_stack([log_odds, -log_odds])))

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]`, under any link."""
        fitted, scenario = self._scenario(X)
        if fitted.has_group_effects or fitted.uncertainty.averages_parameters:
            probability = _probability(fitted, scenario)
            return LOGIT_LINK.of_both(probability, 1 - probability)
        eta = scenario.predictors.design.times(fitted.estimate.coef, scenario.predictors.offset)
        return eta if fitted.link is LOGIT_LINK else LOGIT_LINK.of_both(*fitted.link.both_outcomes(eta))

    def predict(self, X: Any) -> Any:
        """The more probable class."""
        is_event = self.decision_function(X) > 0
        return self.classes_[is_event.astype(np.intp)]


def _probability(fitted: Fitted, scenario: Scenario) -> Floats:
    return each_row(fitted, scenario, read_target(fitted, None, default="group")).probability


def _read_classes(y: Any) -> tuple[Any, Ints]:
    if y is None:
        raise InputError("LogitClassifier requires y to be passed, but the target y is None.")
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes):,} classes: "
            f"{listing(map(quoted, classes))}. Wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
        )
    if len(classes) < 2:
        raise InputError(f"y has only one class, {quoted(classes[0])}. A model needs rows of both classes.")
    return classes, codes


def _read_weights(sample_weight: Any, codes: Ints) -> Floats:
    given = np.full(len(codes), sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Floats = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != codes.shape or (weights < 0).any():
        raise InputError(f"sample_weight must be {len(codes):,} numbers, one for each row, and none negative.")
    if not np.bincount(codes, weights).all():
        lost = "one class has only zero weights" if weights.any() else "all weights are zero"
        raise InputError(f"In sample_weight, {lost}. A model needs rows of both classes.")
    return weights


def _unused_name(name: str, frame: pd.DataFrame) -> str:
    return _unused_name(name + "_", frame) if name in frame.columns else name


def _full_formula(formula: str | None, frame: pd.DataFrame) -> tuple[str, str]:
    """The column in which to put y, and the formula with that as its response."""
    if formula is not None and not isinstance(formula, str):
        raise InputError(f'formula= takes a text, such as "depth + habitat", not {formula!r}.')
    left, _, right = ("." if formula is None else formula).rpartition("~")
    left = left.strip()
    name = left.strip("`") or _unused_name("y", frame)
    if left and left not in (spell_name(name), f"`{name}`"):
        raise InputError(f"The response is y, so {left} cannot stand before the ~. Give the right-hand side alone.")
    return name, f"{spell_name(name)} ~ {right.strip()}"


def _code_error(error: DataError) -> DataError:
    """The classifier has no `missing=`, which the usual remedies name."""
    return DataError(
        f"Column {quoted(error.columns[0])} holds a usual code for a missing value, such as -999, in {ROWS}, far from "
        "its other values. Remove those rows, or fill them in with SimpleImputer. If the value is real, rescale the "
        "column, as StandardScaler does.",
        error.code,
        columns=error.columns,
        rows=error.rows,
    )


def _refuse_gaps(complete: Ints | None, frame: pd.DataFrame, weights: str | None = None) -> None:
    """Scikit-learn scores every row, so none may be dropped for a missing value."""
    if complete is None:
        return
    gaps = np.ones(len(frame), dtype=bool) if weights is None else frame[weights].to_numpy() > 0
    gaps[complete] = False
    if gaps.any():
        columns = listing(map(quoted, frame.columns[frame[gaps].isna().any()])) or "a column"
        raise InputError(
            f"X contains NaN or empty cells: {columns} in {ROWS}. Drop {THOSE_ROWS}, or put an imputer first in a "
            "pipeline.",
            "missing_values",
            rows=np.flatnonzero(gaps),
        )
