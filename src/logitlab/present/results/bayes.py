"""How a posterior and its checks read."""

from logitlab.analysis.posterior.predictive import PredictiveCheck
from logitlab.analysis.posterior.summary import Sampling
from logitlab.present.document import Block, Facts, Heading, TableBlock, describe, percent
from logitlab.wording import counted, listing


@describe.register
def _sampling(sampling: Sampling) -> list[Block]:
    table = sampling.table.round({"r_hat": 3, "ess_bulk": 0, "ess_tail": 0})
    table = table.rename(columns={"mean": "median", "sd": "mad"}) if sampling.medians else table
    run = f"{counted(sampling.chains, 'chain')} of {sampling.draws:,}, each after {sampling.warmup:,} to warm up"
    facts = [
        ("Limits", f"the middle {percent(sampling.level)} of the posterior"),
        ("Draws", run + (f"; one in {sampling.thinning} was kept" if sampling.thinning > 1 else "")),
        ("Divergences", f"{sampling.divergences:,}"),
        ("Converged", sampling.converged),
        ("Seed", str(sampling.seed)),
    ]
    return [
        TableBlock(table, most=200),
        Facts(facts),
        Heading("Priors"),
        "Each is for the coefficient of (column - centre) / divisor.",
        TableBlock(sampling.priors, most=200),
    ]


@describe.register
def _predictive_check(check: PredictiveCheck) -> list[Block]:
    verdict = (
        f"The model does not reproduce the {listing(check.misfits, last='or')}."
        if check.misfits
        else "The model reproduces each of these."
    )
    return [
        f"The data beside the middle 95% of {len(check.replicates):,} sets of {counted(check.rows, 'row')} "
        f"simulated from the posterior (seed {check.seed}).",
        TableBlock(check.table),
        verdict,
    ]
