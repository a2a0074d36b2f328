"""`Fitted`: a design, its options and its estimate, with the rows if they are at hand."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from logitlab.design.identity import RowIdentity
from logitlab.design.response import ResponseSpec, event_label
from logitlab.design.sample import Sample, used_columns
from logitlab.design.sets import needs_probabilities
from logitlab.design.spec import DesignSpec, Rows
from logitlab.errors import NotApplicableError, Note
from logitlab.models.advancing import with_outcome_at
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.methods.method import Method, Published
from logitlab.models.options import Options
from logitlab.models.population import Population
from logitlab.models.statistics import Statistics, compute_statistics
from logitlab.models.time_unit import TimeUnit
from logitlab.models.typical import FittedRows, Recorded, Typical
from logitlab.models.uncertainty.advancing import AdvancingUncertainty
from logitlab.models.uncertainty.curved import CurvedUncertainty
from logitlab.models.uncertainty.drawn import DrawnUncertainty
from logitlab.models.uncertainty.group_posterior import Posterior, find_posterior
from logitlab.models.uncertainty.normal import NormalUncertainty
from logitlab.models.uncertainty.uncertainty import Uncertainty
from logitlab.numerics.arrays import Ints
from logitlab.numerics.likelihood.links import Link
from logitlab.reading.partitions import Partitions, needs_memory
from logitlab.reading.table import Table


@dataclass(frozen=True)
class Data:
    """The table within any `subset=`, the sample that was drawn from it, and the table as the user `given` it."""

    table: Table
    sample: Sample
    given: Table


@dataclass(frozen=True, eq=False)
class Fitted:
    """What every analysis starts from. A loaded or partitioned fit has the saved fields in place of `data`."""

    spec: DesignSpec
    response: ResponseSpec
    options: Options
    estimate: Estimate
    notes: tuple[Note, ...]
    data: Data | None = None
    saved_statistics: Statistics | None = None
    saved_fingerprint: tuple[float, ...] = ()
    saved_posterior: Posterior | None = None
    saved_typical: Recorded = field(default_factory=Recorded)
    partitions: Partitions | None = None

    @property
    def link(self) -> Link:
        """That between the linear predictor and the mean of the response."""
        return self.family.mean_link(self.options.link)

    @property
    def method(self) -> Method:
        return self.options.method

    @property
    def family(self) -> Family:
        """With its own parameters as they were estimated."""
        return family_at(self.options.family, self.estimate)

    @property
    def latent_variance(self) -> float:
        """That of one observation on the scale of the link."""
        figures = self.known_statistics
        return self.family.latent_variance(self.link, 0.5 if figures is None else figures.events / figures.trials)

    @property
    def population(self) -> Population:
        return self.options.population

    @property
    def uncertainty(self) -> Uncertainty:
        if self.estimate.draws is not None:
            return DrawnUncertainty(self.estimate, self.link)
        link, find_posterior = self.link, partial(getattr, self, "posterior")
        if self.options.roles.advance:
            return AdvancingUncertainty(self.estimate, link, self.has_group_effects, find_posterior)
        if link.curve is not None:
            return CurvedUncertainty(self.estimate, link, self.has_group_effects, find_posterior, self.family)
        return NormalUncertainty(self.estimate, link, self.has_group_effects, find_posterior)

    @property
    def has_group_effects(self) -> bool:
        """Whether groups differ from what the coefficients alone describe."""
        return bool(self.estimate.groups) and not self.method.population_averaged

    @property
    def has_dependent_rows(self) -> bool:
        return bool(self.estimate.groups) or self.options.roles.cluster is not None

    @property
    def is_timed(self) -> bool:
        return self.options.roles.interval is not None

    def require_probabilities(self) -> None:
        """A fit with strata() knows only the odds of one row against another."""
        if self.spec.formula.strata:
            raise needs_probabilities()

    def has_note(self, code: str) -> bool:
        return any(note.code == code for note in self.notes)

    @property
    def table(self) -> Table:
        return self._rows.table

    @property
    def sample(self) -> Sample:
        return self._rows.sample

    @property
    def given_rows(self) -> Table | Partitions:
        """All that the user gave, before any `subset=`."""
        return self._rows.given if self.partitions is None else self.partitions.whole or self.partitions

    @property
    def is_published(self) -> bool:
        return isinstance(self.method, Published)

    @property
    def known_statistics(self) -> Statistics | None:
        return None if self.is_published else self.statistics

    @property
    def source(self) -> str | None:
        """The file that the rows came from, which no output may replace."""
        if self.partitions is not None:
            return self.partitions.path
        return None if self.data is None else self.table.path

    @property
    def _rows(self) -> Data:
        if self.partitions is not None:
            raise needs_memory("This call")
        if self.is_published:
            raise NotApplicableError(
                "This call needs the rows that the model was fitted to, and a published equation has none. "
                "To see how it does on your data, use evaluate(data)."
            )
        if self.data is None:
            raise NotApplicableError(
                "This call needs the rows that the model was fitted to, and a saved model does not hold them. "
                "Open it with ll.load(path, data=...)."
            )
        return self.data

    @cached_property
    def statistics(self) -> Statistics:
        return self.saved_statistics or compute_statistics(self.sample, self.family, self.options, self.estimate)

    @cached_property
    def posterior(self) -> Posterior:
        """The groups' posteriors. A loaded or calibrated model brings its own."""
        if self.saved_posterior is not None:
            return self.saved_posterior
        sample = self.population.fitting_sample(self.sample, self.link)
        return find_posterior(*with_outcome_at(sample, self.family, self.link, self.estimate.coef), self.estimate)

    @cached_property
    def typical(self) -> Typical:
        rows = None
        if self.data is not None:
            rows = FittedRows(self.table.frame, self.sample, self.population.trial_weights(self.sample))
        return Typical(self.spec, self.saved_typical, rows)

    def used_columns(self, names: Iterable[str] | None = None) -> Rows:
        """The predictors of the rows that were used, all or some."""
        return used_columns(self.spec, self.sample, self.table.frame, names)

    @property
    def row_numbers(self) -> Ints:
        """Those of the rows that were used, as the user counts them."""
        return self.table.places_of(self.sample.table_rows) + 1

    def places_in_given(self) -> tuple[Table, Ints]:
        """The table before any `subset=`, and the places in it of the rows that were used."""
        given, places = self._rows.given, self.table.places_of(self.sample.table_rows)
        return given, places if given.places is None else np.searchsorted(given.places, places)

    @property
    def given_cells(self) -> pd.DataFrame:
        """The rows within any `subset=` as the user gave them, with their codes for missing values still there."""
        given, places = self._rows.given, self.table.places
        if places is None:
            return given.cells
        return given.cells.iloc[places if given.places is None else np.searchsorted(given.places, places)]

    def identity_of(self, table: Table, sample: Sample) -> RowIdentity:
        response = self.spec.formula.response
        return RowIdentity(table.frame, sample.table_rows, () if response is None else response.columns)

    def without_rows(self) -> "Fitted":
        """The fit as a worker needs it to predict."""
        posterior = self.posterior if self.uncertainty.needs_posterior else None
        return replace(self, data=None, partitions=None, saved_posterior=posterior)

    @property
    def mean_word(self) -> str:
        """What a prediction is called."""
        if self.spec.formula.strata:
            return "relative odds"
        return "mean share" if self.family.continuous else "probability"

    @property
    def event_label(self) -> str:
        return event_label(self.spec.formula.response, self.response)

    def event_over(self, interval: float | None) -> str:
        """The event's name in a result that is for this time, which by default is one unit."""
        return self.time_unit.survival(interval) if self.options.survival else self.event_label

    @property
    def time_unit(self) -> TimeUnit:
        return TimeUnit.of(self.options.roles.interval)


def family_at(family: Family, estimate: Estimate | None) -> Family:
    if estimate is None or not estimate.family_parameters:
        return family
    found = estimate.family_parameters
    return replace(family, parameters=tuple(own.value for own in found), names=tuple(own.name for own in found))
