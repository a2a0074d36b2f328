"""Version 2 of the saved format. The keys here are the format, whatever the classes that they fill come to be."""

from dataclasses import replace
from typing import Any

from logitlab.design.coding import Shape
from logitlab.design.response import ResponseSpec
from logitlab.design.smooths.smooth import Smooth
from logitlab.design.smooths.splines import Spline, Tensor
from logitlab.design.smooths.support import Support
from logitlab.design.smooths.thin_plate import ThinPlate
from logitlab.design.spec import DesignSpec, Labelled, Measured
from logitlab.design.used_rows import Roles
from logitlab.errors import Note
from logitlab.models.allowance import VarianceError
from logitlab.models.averaged import Averaged, Member
from logitlab.models.draws import Draws, Run
from logitlab.models.estimate import Estimate, FamilyParameter, GroupEstimate, Smoothing
from logitlab.models.families.family import Family
from logitlab.models.few_clusters import FewClusters
from logitlab.models.fitted import Fitted
from logitlab.models.methods.method import Method, Published
from logitlab.models.multilevel.few_groups import FewGroups, Scoring, Sensitivity
from logitlab.models.options import Options
from logitlab.models.priors.distributions import Cauchy, Normal, Prior, StudentT
from logitlab.models.priors.scaling import PriorsUsed
from logitlab.models.robust import SANDWICHES, Cluster
from logitlab.models.saving.codecs import (
    ARRAY,
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    Attribute,
    Codec,
    by_name,
    listed,
    one_of,
    optional,
    plain,
    record,
    tagged,
)
from logitlab.models.saving.soundness import require_sound
from logitlab.models.statistics import Statistics
from logitlab.models.tables import FAMILIES, METHODS
from logitlab.models.typical import NestedCells, Recorded
from logitlab.models.uncertainty.group_posterior import Pairs, Posterior, TermPosterior
from logitlab.numerics.groups.tabulated import Tabulated

_TEXTS, _NUMBERS = listed(TEXT), listed(NUMBER)
_NAME_OR_NUMBER = optional(plain(str, int, float))

_SPLINE = record(Spline, knots=ARRAY, values=ARRAY, cyclic=FLAG)
_THIN_PLATE = record(
    ThinPlate, centre=ARRAY, spread=NUMBER, points=ARRAY, weights=ARRAY, plane=ARRAY, pole=optional(ARRAY)
)
_FUNCTIONS = tagged(
    Spline=(Spline, _SPLINE),
    ThinPlate=(ThinPlate, _THIN_PLATE),
    Tensor=(Tensor, record(Tensor, margins=listed(_SPLINE), order=listed(WHOLE))),
)
_SUPPORT = record(Support, origin=ARRAY, step=ARRAY, cells=ARRAY, reach=NUMBER)
_SMOOTH = record(Smooth, functions=_FUNCTIONS, means=ARRAY, penalties=ARRAY, ranges=ARRAY, support=optional(_SUPPORT))
_DESIGN = record(
    DesignSpec,
    formula=Attribute("text", TEXT),
    formula_columns=Attribute("dot", _TEXTS),
    columns=Attribute(
        "sources",
        by_name(
            tagged(
                Measured=(Measured, record(Measured, low=NUMBER, high=NUMBER, mean=NUMBER)),
                Labelled=(Labelled, record(Labelled, levels=_TEXTS)),
            )
        ),
    ),
    variables=Attribute("shapes", by_name(record(Shape, suffixes=_TEXTS, is_factor=FLAG))),
    constants=by_name(tagged(_NUMBERS, Smooth=(Smooth, _SMOOTH))),
    group_levels=by_name(listed(_TEXTS)),
    aliased=by_name(_NUMBERS),
    between_sets=_TEXTS,
)
_RESPONSE = record(
    ResponseSpec,
    kind=one_of("binary", "counts", "proportions"),
    event=optional(TEXT),
    other=optional(TEXT),
    label_type=one_of("number", "truth", "text"),
)
_TYPICAL = record(
    Recorded,
    few_values=by_name(_NUMBERS),
    quartiles=by_name(_NUMBERS),
    shares=by_name(_NUMBERS),
    value_shares=by_name(_NUMBERS),
    nested=optional(record(NestedCells, columns=_TEXTS, labels=listed(_TEXTS), shares=_NUMBERS)),
)

_PLACED: dict[str, Any] = {"location": NUMBER, "scale": NUMBER, "centre": optional(NUMBER), "divisor": optional(NUMBER)}
_DISTRIBUTION = tagged(
    Normal=(Normal, record(Normal, **_PLACED)),
    StudentT=(StudentT, record(StudentT, df=NUMBER, **_PLACED)),
    Cauchy=(Cauchy, record(Cauchy, **_PLACED)),
)
_PRIOR = record(
    Prior,
    slopes=_DISTRIBUTION,
    intercept=_DISTRIBUTION,
    terms=by_name(_DISTRIBUTION),
    sd=_DISTRIBUTION,
    correlation=NUMBER,
)
_SETTINGS = by_name(tagged(optional(plain(str, bool, int, float)), Prior=(Prior, _PRIOR)))


def _read_method(values: Any) -> Method:
    name = values["name"]
    return (Published if name == Published.name else METHODS[name])(**_SETTINGS.read(values["settings"]))


def _read_steps(values: Any) -> tuple[tuple[str, float], ...]:
    return tuple(sorted((name, float(step)) for name, step in by_name(NUMBER).read(values).items()))


def _read_options(roles: Roles, family: Family, **others: Any) -> Options:
    return Options(replace(roles, continuous=family.continuous), family=family, **others)


_OPTIONS = record(
    _read_options,
    roles=record(
        Roles,
        event=optional(TEXT),
        trials=_NAME_OR_NUMBER,
        weights=optional(TEXT),
        interval=_NAME_OR_NUMBER,
        cluster=optional(TEXT),
        quasi=FLAG,
        advance=Codec(dict, _read_steps),
    ),
    family=Codec(lambda family: family.name, lambda name: FAMILIES[name]()),
    link=Attribute("link_name", TEXT),
    method=Codec(lambda method: {"name": method.name, "settings": _SETTINGS.write(method.settings())}, _read_method),
    method_given=FLAG,
    robust=tagged(optional(one_of(*SANDWICHES)), Cluster=(Cluster, record(Cluster, column=TEXT))),
    prevalence=optional(NUMBER),
    survival=optional(FLAG),
    subset=optional(TEXT),
    missing=optional(_TEXTS),
    small_sample=FLAG,
    matched=optional(FLAG),
)

_NOTES = listed(
    record(
        Note,
        text=Attribute("template", TEXT),
        code=TEXT,
        doubt=FLAG,
        columns=_TEXTS,
        levels=_TEXTS,
        rows=listed(WHOLE),
    )
)
_RUN = record(
    Run,
    seed=WHOLE,
    priors=record(PriorsUsed, coef=listed(_DISTRIBUTION), sds=listed(listed(_DISTRIBUTION)), correlation=NUMBER),
    warmup=WHOLE,
    thinning=WHOLE,
    diverging=ARRAY,
    energy=ARRAY,
    diagnostics=ARRAY,
    medians=FLAG,
)
_GROUP = record(
    GroupEstimate, factor=ARRAY, factor_root=ARRAY, mode=ARRAY, mode_covariance=ARRAY, covariance_se=optional(ARRAY)
)
_SCORING = record(Scoring, step=ARRAY, root=ARRAY)
_FEW_GROUPS = record(
    FewGroups,
    turn=ARRAY,
    sensitivity=record(Sensitivity, slopes=ARRAY, restricted=_SCORING, full=_SCORING),
    terms=listed(optional(record(VarianceError, shortfall=ARRAY, error=ARRAY))),
)
_FEW_CLUSTERS = record(
    FewClusters,
    whitening=ARRAY,
    directions=ARRAY,
    ranks=listed(WHOLE),
    clusters=WHOLE,
    others=WHOLE,
    influences=ARRAY,
    meat=ARRAY,
)
_ALLOWANCE = tagged(FewGroups=(FewGroups, _FEW_GROUPS), FewClusters=(FewClusters, _FEW_CLUSTERS))
_ESTIMATE = record(
    Estimate,
    coef=ARRAY,
    root=ARRAY,
    loglik=optional(NUMBER),
    steps=WHOLE,
    dispersion=NUMBER,
    df=optional(NUMBER),
    notes=_NOTES,
    groups=listed(_GROUP),
    nodes=optional(WHOLE),
    dispersion_se=optional(NUMBER),
    correlation=optional(NUMBER),
    draws=optional(record(Draws, coef=ARRAY, factors=listed(ARRAY), effects=listed(ARRAY), run=optional(_RUN))),
    family_parameters=listed(record(FamilyParameter, name=TEXT, value=NUMBER, root=ARRAY)),
    allowance=optional(_ALLOWANCE),
    smoothing=optional(record(Smoothing, penalty=ARRAY, edf=ARRAY, parameters=NUMBER, root=ARRAY)),
)
_STATISTICS = record(
    Statistics,
    rows=WHOLE,
    nobs=NUMBER,
    events=NUMBER,
    trials=NUMBER,
    parameters=NUMBER,
    df_null=NUMBER,
    loglik=optional(NUMBER),
    aic=optional(NUMBER),
    bic=optional(NUMBER),
    deviance=optional(NUMBER),
    null_deviance=optional(NUMBER),
    sets=WHOLE,
)
_POSTERIOR = record(
    Posterior,
    terms=listed(record(TermPosterior, mean=ARRAY, covariance=ARRAY, drift=ARRAY, information=ARRAY)),
    pairs=listed(record(Pairs, codes=ARRAY, covariance=ARRAY)),
    table=optional(record(Tabulated, start=ARRAY, step=ARRAY, log_density=ARRAY)),
)

MODEL = record(
    Fitted,
    design=Attribute("spec", _DESIGN),
    response=_RESPONSE,
    options=_OPTIONS,
    estimate=_ESTIMATE,
    notes=_NOTES,
    statistics=Attribute("saved_statistics", optional(_STATISTICS)),
    fingerprint=Attribute("saved_fingerprint", _NUMBERS),
    posterior=Attribute("saved_posterior", optional(_POSTERIOR)),
    typical=Attribute("saved_typical", _TYPICAL),
)


def _read_average(members: tuple[Member, ...], criterion: str, notes: tuple[Note, ...], **saved: Any) -> Averaged:
    for member in members:
        require_sound(member.fitted)
    return replace(Averaged.of(members, criterion, notes), **saved)


# The joint design is made again from the members'.
AVERAGE = record(
    _read_average,
    members=listed(record(Member, name=TEXT, model=Attribute("fitted", MODEL), score=NUMBER, weight=NUMBER)),
    criterion=one_of("aic", "aicc", "bic", "qaic", "qaicc", "qbic"),
    notes=_NOTES,
    fingerprint=Attribute("saved_fingerprint", _NUMBERS),
    typical=Attribute("saved_typical", _TYPICAL),
)
