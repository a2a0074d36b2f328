"""The parts of log Γ that the beta families need, without branches, so that a loop over them vectorizes.

Every argument x is moved to z = x + 8, where Stirling's series is exact: Γ(x) = Γ(z) / (x (x + 1) ... (x + 7)). The
large terms of the series are cancelled on paper, so the results keep their digits however large x is. Derivatives are
in log x.
"""

import math
from typing import NamedTuple

from logitlab.numerics.likelihood.binomial import LogCurve
from logitlab.numerics.likelihood.elementary import log1p
from logitlab.numerics.runtime.compile import scalar

# An argument must lie between these. Beyond them a cube of the product, or of its inverse, would overflow.
SMALLEST, LARGEST = 1e-65, 1e24
_SHIFT = 8.0
_LOG_ROOT_2PI = 0.5 * math.log(2.0 * math.pi)
# The coefficients of 1/z, 1/z³ and so on in Stirling's series, and in its first three derivatives.
_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_FIRST = tuple(-(2 * k + 1) * term for k, term in enumerate(_SERIES))
_SECOND = tuple(-(2 * k + 2) * term for k, term in enumerate(_FIRST))
_THIRD = tuple(-(2 * k + 3) * term for k, term in enumerate(_SECOND))
# Where a count is a smaller share of x than this, two terms of a power series are better than the subtraction.
_FEW = 1e-5


class _Shifted(NamedTuple):
    """log Γ(x) = (z - 1/2) log z - z + log √(2π) + `series` - log `product`.

    Its first three derivatives in x are log z + `first`, 1/z + `second`, and -1/z² + `third`.
    """

    z: float
    inverse: float
    product: float
    series: float
    first: float
    second: float
    third: float


@scalar
def _polynomial(c: tuple[float, ...], s: float) -> float:
    return ((((c[5] * s + c[4]) * s + c[3]) * s + c[2]) * s + c[1]) * s + c[0]


@scalar
def _shifted(x: float) -> _Shifted:
    """With u = x (x + 7), the product is u (u + 6) (u + 10) (u + 12). g1 to g3 are the derivatives of its log in u."""
    z, u, du = x + _SHIFT, x * (x + 7.0), 2.0 * x + 7.0
    product = (((u + 28.0) * u + 252.0) * u + 720.0) * u
    both = 1.0 / (product * z)
    r, over_product = both * product, both * z
    g1 = (((4.0 * u + 84.0) * u + 504.0) * u + 720.0) * over_product
    bend = ((12.0 * u + 168.0) * u + 504.0) * over_product
    g2 = bend - g1 * g1
    g3 = (24.0 * u + 168.0) * over_product - g1 * (bend + 2.0 * g2)
    s = r * r
    return _Shifted(
        z,
        r,
        product,
        r * _polynomial(_SERIES, s),
        -0.5 * r + s * _polynomial(_FIRST, s) - g1 * du,
        s * (0.5 + r * _polynomial(_SECOND, s)) - (g2 * du * du + 2.0 * g1),
        s * r * (r * _polynomial(_THIRD, s) - 1.0) - du * (g3 * du * du + 6.0 * g2),
    )


@scalar
def rising_excess(x: float, count: float) -> LogCurve:
    """log(Γ(x + count) / (Γ(x) x^count)), which for a whole count is the sum of log(1 + j/x) over j below it."""
    low, high, over_x = _shifted(x), _shifted(x + count), 1.0 / x
    growth, both = log1p(count * low.inverse), low.inverse * high.inverse
    value = (low.z - 0.5) * growth + count * (log1p((count + _SHIFT) * over_x) - 1.0) + (high.series - low.series)
    value -= log1p(max(high.product / low.product - 1.0, 0.0))
    first = x * (growth + (high.first - low.first))
    second = x * x * ((high.second - low.second) - count * both)
    third = x * x * x * ((high.third - low.third) + count * (low.z + high.z) * both * both)
    # The sums of j/x and of its square.
    linear = 0.5 * count * (count - 1.0) * over_x
    square = linear * (2.0 * count - 1.0) * over_x * (1.0 / 3.0)
    few = count + 1.0 < _FEW * x
    return LogCurve(
        linear - 0.5 * square if few else value,
        square - linear if few else first - count,
        linear - 2.0 * square if few else first + second,
        4.0 * square - linear if few else first + 3.0 * second + third,
    )


@scalar
def stirling_remainder(x: float) -> LogCurve:
    """x log x - x - log Γ(x), which grows only as half of log x."""
    own, growth = _shifted(x), log1p(_SHIFT / x)
    z_4 = own.z * own.z * own.z * own.z
    value = 0.5 * log1p(own.z - 1.0) - x * growth - log1p(max(z_4 * z_4 / own.product - 1.0, 0.0))
    share, square = _SHIFT * own.inverse, x * x * own.second
    first = -x * (growth + own.first)
    second = first + x * share - square
    third = second + x * share * share - 2.0 * square - x * x * x * own.third
    return LogCurve(value + (_SHIFT - _LOG_ROOT_2PI) - own.series, first, second, third)
