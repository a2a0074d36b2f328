"""What can go with strata(), and what cannot."""

from dataclasses import replace

from logitlab.design.formula import Formula
from logitlab.design.sample import Sample
from logitlab.design.syntax import spell_name
from logitlab.errors import DataError, NotApplicableError, OptionError
from logitlab.messages import ROWS, keyword
from logitlab.models.methods.conditional import ConditionalLikelihood
from logitlab.models.options import Options
from logitlab.models.robust import Cluster

_BY_ANIMAL = keyword("cluster", "animal")


def require_options_to_suit_sets(formula: Formula, options: Options) -> None:
    """Before any row is read, since a wrong option would show there as some other fault."""
    if not formula.strata:
        if options.matched or isinstance(options.method, ConditionalLikelihood):
            option = keyword("matched", True) if options.matched else keyword("method", "conditional")
            raise OptionError(f"{option} needs the sets in the formula, as in used ~ cover + strata(step).")
        return
    if options.matched is False:
        raise OptionError(
            f"{keyword('matched', False)} says that there are no sets, and strata() names them. Drop one."
        )
    if obstacle := _obstacle(formula, options):
        raise NotApplicableError(f"A model with strata() cannot have {obstacle}", "not_with_strata")


def _obstacle(formula: Formula, options: Options) -> str | None:
    method, roles = options.method, options.roles
    if formula.groups:
        return (
            f"a group term such as {formula.groups[0].text}. What a set's rows share needs no term. For sets that "
            f"belong together, use {keyword('cluster', formula.groups[0].factors[0])}."
        )
    if formula.smooths:
        name = formula.smooths[0].columns[0]
        return f"a smooth such as {formula.smooths[0].label}. For a curve, use a spline such as ns({name}, 4)."
    if not (method.plain_likelihood or isinstance(method, ConditionalLikelihood)):
        return f"a fit by {method.title}. Leave out {keyword('method')}; for dependent sets, use {_BY_ANIMAL}."
    if options.family.has_parameters or roles.quasi:
        option = keyword("dispersion", "quasi") if roles.quasi else keyword("family", options.family.name)
        return f"{option}. Leave it out; for extra variation, use {keyword('cluster', formula.strata[0])}."
    if options.link_name != "logit":
        return (
            f"{keyword('link', options.link_name)}: only under the logit does a set's own level cancel. Leave it out."
        )
    if roles.interval is not None:
        return f"{keyword('interval')}. Leave it out; for short intervals, add their logarithm in offset()."
    if options.prevalence is not None:
        return f"{keyword('prevalence')}, which corrects an intercept. It has none, and its ratios need no correction."
    if options.robust is not None and not isinstance(options.robust, Cluster):
        return (
            f"{keyword('robust', options.robust)}, which takes rows to be independent. Use "
            f"{keyword('cluster', formula.strata[0])}, or the column that says whose each set is."
        )
    return None


def with_conditional_method(options: Options, formula: Formula, sample: Sample) -> Options:
    if sample.clusters is not None:
        _require_sets_within_clusters(formula, sample, str(options.roles.cluster))
    return replace(options, method=ConditionalLikelihood(), method_given=False)


def _require_sets_within_clusters(formula: Formula, sample: Sample, cluster: str) -> None:
    assert sample.clusters is not None
    if (mixed := sample.layout.varies(sample.clusters.astype(float))).any():
        both = ", ".join(map(spell_name, [cluster, *formula.strata]))
        raise DataError(
            f"A set must lie within one {cluster}, but {int(mixed.sum()):,} do not, in {ROWS}. If each {cluster} "
            f"numbers its sets afresh, write strata({both}).",
            "sets_across_clusters",
            columns=[cluster, *formula.strata],
            rows=sample.table_rows[sample.layout.of_rows(mixed)],
        )
