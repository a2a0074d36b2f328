"""`Fitted`: a design, its options and its estimate, with the rows if they are at hand."""

from dataclasses import dataclass
from functools import cached_property

from logitlab.design.response import ResponseSpec
from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec
from logitlab.errors import NotApplicableError, Note
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Method, Published
from logitlab.models.options import METHODS, Options
from logitlab.models.prevalence import corrected_sample
from logitlab.models.statistics import Statistics, compute_statistics
from logitlab.models.uncertainty.group_posterior import Posterior, find_posterior
from logitlab.numerics.likelihood.links import Link
from logitlab.reading.partitions import Partitions, needs_memory
from logitlab.reading.table import Table


@dataclass(frozen=True)
class Data:
    """The user's table, and the sample that was drawn from it."""

    table: Table
    sample: Sample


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
    partitions: Partitions | None = None

    @property
    def link(self) -> Link:
        return self.options.link

    @property
    def method(self) -> Method:
        return self.options.method or METHODS["ml"]

    @property
    def table(self) -> Table:
        return self._rows.table

    @property
    def sample(self) -> Sample:
        return self._rows.sample

    @property
    def is_published(self) -> bool:
        return isinstance(self.method, Published)

    @property
    def known_statistics(self) -> Statistics | None:
        return None if self.is_published else self.statistics

    @property
    def source(self) -> str | None:
        """The file that the rows came from, which no output may replace."""
        return self.partitions.path if self.partitions else None if self.data is None else self.table.path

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
        return self.saved_statistics or compute_statistics(self.sample, self.options, self.estimate)

    @cached_property
    def posterior(self) -> Posterior:
        """The groups' posteriors. A loaded or calibrated model brings its own."""
        return self.saved_posterior or find_posterior(
            corrected_sample(self.sample, self.link, self.options.prevalence), self.link, self.estimate
        )

    @property
    def response_label(self) -> str:
        response = self.spec.formula.response
        return "the event" if response is None else response.label

    @property
    def event_label(self) -> str:
        """The event in the user's words: "observed = 1", or the name of the count."""
        response = self.spec.formula.response
        if response is None or self.response.kind != "binary":
            return (
                response.children[0].label
                if response and response.label.startswith(("cbind(", "percent("))
                else self.response_label
            )
        if response.children and self.response.event == "TRUE":
            return response.label
        return f"{response.label} = {self.response.event}"
