"""Well-conditioned coordinates for a design, and the columns that it cannot estimate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitlab.numerics.arrays import GOLDEN_STEP, Floats, Ints
from logitlab.numerics.linalg.cholesky import factorize
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.compile import kernel

# With a smaller pivot the normal equations would lose more than five digits, so we orthogonalize.
_POOR_PIVOT = 1e-5
# A column is aliased when what remains of it is no more than rounding in the columns that make it up.
_ROUNDING = 1e-12
# The same test on X'X, for dependences that involve indicators. Those are exact, or nowhere near.
_ALIASED_PIVOT = 1e-11
_PROBES = 31
_ROWS_PER_QR = 8192


@dataclass(frozen=True)
class Basis:
    """The working design Z = X[:, kept] T. Coefficients b of Z are coefficients Tb of the kept columns of X.

    T is upper triangular, so the first columns of Z span the first kept columns of X. Where Z's dense columns
    were orthogonalized, `recipe` holds the shift, the scale and the mixing matrix that made them.
    """

    design: Design
    transform: Floats
    kept: Ints
    intercept: bool
    recipe: tuple[Floats, Floats, Floats] | None = None

    def without_rows(self) -> "Basis":
        return replace(self, design=self.design.take(slice(0)))

    def applied_to(self, design: Design) -> Design:
        """The working design of other rows of an X that has no aliased column."""
        if self.recipe is None:
            return replace(design, shift=self.design.shift, scale=self.design.scale)
        shift, scale, mixing = self.recipe
        return replace(design, dense=mixing.T @ ((design.dense - shift[:, None]) * scale[:, None]))

    def to_working(self, coef: Floats) -> Floats:
        return np.linalg.solve(self.transform, coef).astype(np.float64)


@kernel
def _standardize(dense: Floats, positions: Ints, intercept: bool, shift: Floats, scale: Floats, out: Floats) -> None:
    """Centre on the median of a few rows and scale by their quartiles, which a far point cannot drag away."""
    rows = dense.shape[1]
    probes = np.empty(_PROBES)
    for j in range(len(out)):
        out[j, j] = 1.0
    for j in range(1 if intercept else 0, len(dense)):
        for probe in range(_PROBES):
            value = dense[j, int((probe * GOLDEN_STEP) % 1.0 * rows)]
            place = probe  # An insertion sort, since np.sort adds seconds to the compilation.
            while place > 0 and probes[place - 1] > value:
                probes[place] = probes[place - 1]
                place -= 1
            probes[place] = value
        centre = probes[_PROBES // 2] if intercept else 0.0
        spread = abs(probes[_PROBES // 4] - centre) + abs(probes[-1 - _PROBES // 4] - centre)
        if spread <= _ROUNDING * abs(centre):
            for i in range(rows):
                if abs(dense[j, i] - centre) > spread:
                    spread = abs(dense[j, i] - centre)
        # A column that varies only by rounding stays as small as it is, for the rank test to find.
        spread = spread if spread > _ROUNDING * abs(centre) else abs(centre)
        shift[j], scale[j] = centre, 1.0 / spread if spread > 1e-300 else 1.0
        out[0, positions[j]] = -shift[j] * scale[j]
        out[positions[j], positions[j]] = scale[j]


def find_basis(design: Design, intercept: bool) -> Basis:
    """Centre and scale an unscaled design, orthogonalize it if need be, and leave out aliased columns.

    Of columns that depend on each other the last goes, as in R. With an `intercept`, that is column 0.
    """
    width = design.width
    shift, scale, transform = design.shift.copy(), design.scale.copy(), np.zeros((width, width))
    _standardize(design.dense, design.positions, intercept, shift, scale, transform)
    centred = Design(design.dense, shift, scale, design.positions, design.codes, width)
    basis = Basis(centred, transform, np.arange(width), intercept)
    # A design whose every nth row is sound is sound too. An odd stride does not fall in with a balanced design.
    stride = design.rows // max(128, 20 * width) | 1
    if (stride > 4 and _is_sound(centred.take(slice(None, None, stride)))) or _is_sound(centred):
        return basis
    return _without_aliased_indicators(_orthogonalized(basis))


def _is_sound(design: Design) -> bool:
    gram = design.gram()
    if factorize(gram, 0.0, 0.0, np.empty(gram.shape)) <= _POOR_PIVOT:
        return False
    return bool(gram.diagonal().min(initial=1.0) > _POOR_PIVOT)


def _orthogonalized(basis: Basis) -> Basis:
    """Replace the dense columns by orthogonal ones of unit mean square, using QR in place of X'X."""
    design = basis.design
    triangle: Any = np.zeros((0, len(design.dense)))
    for start in range(0, design.rows, _ROWS_PER_QR):
        triangle = np.linalg.qr(np.vstack([triangle, _centred(design, start).T]), mode="r")
    sizes = np.hypot(np.linalg.norm(triangle, axis=0), design.shift * design.scale * np.sqrt(design.rows))
    independent, mixing = _gram_schmidt(triangle, sizes)
    mixing *= np.sqrt(design.rows)
    dense = np.empty((len(independent), design.rows))
    for start in range(0, design.rows, _ROWS_PER_QR):
        dense[:, start : start + _ROWS_PER_QR] = mixing.T @ _centred(design, start)[independent]
    positions = design.positions[independent]
    transform = basis.transform.copy()
    transform[:, positions] = transform[:, positions] @ mixing
    orthogonal = Design.of(dense, positions, design.codes, design.width)
    whole = replace(basis, design=orthogonal, transform=transform, recipe=(design.shift, design.scale, mixing))
    return _keeping(whole, np.setdiff1d(basis.kept, np.delete(design.positions, independent)))


def _centred(design: Design, start: int) -> Floats:
    return (design.dense[:, start : start + _ROWS_PER_QR] - design.shift[:, None]) * design.scale[:, None]


def _gram_schmidt(columns: Floats, sizes: Floats) -> tuple[Ints, Floats]:
    """The independent columns, and the upper triangular M for which columns[:, independent] M is orthonormal."""
    count = columns.shape[1]
    units, mixing = np.zeros((count, len(columns))), np.zeros((count, count))
    independent = []
    for j in range(count):
        remainder, recipe = columns[:, j].copy(), np.zeros(count)
        recipe[j] = 1.0
        for _ in range(2):  # The second round removes what rounding left of the first.
            shares = units[:j] @ remainder
            remainder -= shares @ units[:j]
            recipe -= shares @ mixing[:j]
        length = np.linalg.norm(remainder)
        if length > _ROUNDING * (np.abs(recipe) @ sizes):
            units[j], mixing[j] = remainder / length, recipe / length
            independent.append(j)
    return np.array(independent, dtype=np.intp), mixing[np.ix_(independent, independent)].T


def _without_aliased_indicators(basis: Basis) -> Basis:
    if not len(basis.design.codes):
        return basis
    gram = basis.design.gram()
    lower = np.empty(gram.shape)
    factorize(gram, 0.0, _ALIASED_PIVOT, lower)
    return _keeping(basis, np.flatnonzero(lower.diagonal()))


def _keeping(basis: Basis, columns: Ints) -> Basis:
    if len(columns) == len(basis.kept):
        return basis
    transform = basis.transform[np.ix_(columns, columns)]
    return Basis(basis.design.select(columns), transform, basis.kept[columns], basis.intercept)
