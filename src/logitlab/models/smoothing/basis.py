"""Working coordinates for a sample that may have smooths."""

from dataclasses import replace

import numpy as np

from logitlab.design.sample import Sample
from logitlab.numerics.linalg.basis import Basis, find_basis


def basis_of(sample: Sample) -> Basis:
    """Penalized columns stay as they are, so that their penalties stay diagonal.

    They are well scaled, and none can be aliased, since a penalty settles what the data leave open.
    """
    design = sample.informative_design
    if not sample.smooths:
        return find_basis(design, sample.intercept)
    penalized = sample.penalized
    free = np.flatnonzero(~penalized)
    if not len(free):
        return Basis(design, np.eye(design.width), np.arange(design.width), False)
    inner = find_basis(design.select(free), sample.intercept)
    estimable = free[inner.kept]
    kept = np.union1d(estimable, np.flatnonzero(penalized))
    whole, places = design if len(kept) == design.width else design.select(kept), np.searchsorted(kept, estimable)
    transform = np.eye(len(kept))
    transform[np.ix_(places, places)] = inner.transform
    own, dense = ~penalized[kept][whole.positions], whole.dense
    shift, scale = whole.shift.copy(), whole.scale.copy()
    shift[own], scale[own] = inner.design.shift, inner.design.scale
    if inner.recipe is not None or len(kept) < design.width:  # Then they may have been orthogonalized.
        dense = dense.copy()
        dense[own] = inner.design.dense
    return Basis(replace(whole, dense=dense, shift=shift, scale=scale), transform, kept, sample.intercept)
