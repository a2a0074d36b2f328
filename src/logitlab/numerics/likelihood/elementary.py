"""exp and log as inlined polynomials, since a call to libm keeps a loop from vectorizing."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from logitlab.numerics.runtime.compile import scalar

# ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
_LN2_HIGH = math.floor(math.log(2.0) * 2.0**32) / 2.0**32
_LN2_LOW = 1.9082149292705877e-10
_LN2 = math.log(2.0)
_LOG2_E = 1.0 / _LN2
# Adding this rounds to a whole number k, and leaves k + 1023, the exponent field of 2^k, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023.0
# Below this exp(x) is subnormal, which is slow and of no use here.
_UNDERFLOW = -708.0
_EXP_SERIES = tuple(1.0 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2.0 / power for power in range(21, 0, -2))


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(_context: Any, _rounded: Any) -> Any:
    def generate(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        integer = _target.get_value_type(types.int64)
        bits = builder.shl(builder.bitcast(arguments[0], integer), integer(52))
        return builder.bitcast(bits, arguments[0].type)

    return types.float64(types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _exponent_field(_context: Any, _x: Any) -> Any:
    def generate(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        integer, small = (_target.get_value_type(kind) for kind in (types.int64, types.int32))
        field = builder.lshr(builder.bitcast(arguments[0], integer), integer(52))
        return builder.sitofp(builder.trunc(field, small), arguments[0].type)

    return types.float64(types.float64), generate


@scalar
def exp(x: float) -> float:
    """e^x for x up to 709, to two units in the last place; 0 below -708."""
    excess, power = _exp_parts(x)
    return 0.0 if x < _UNDERFLOW else (1.0 + excess) * power


@scalar
def expm1(x: float) -> float:
    """e^x - 1, with all its digits near 0."""
    excess, power = _exp_parts(x)
    return -1.0 if x < _UNDERFLOW else excess * power + (power - 1.0)


@scalar
def _exp_parts(x: float) -> tuple[float, float]:
    """q and 2^k such that e^x = (1 + q) 2^k."""
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    c = _EXP_SERIES
    # Even and odd powers apart: two short chains keep the processor busier than one long one.
    s = r * r
    odd = (((((c[0] * s + c[2]) * s + c[4]) * s + c[6]) * s + c[8]) * s + c[10]) * s + c[12]
    even = ((((c[1] * s + c[3]) * s + c[5]) * s + c[7]) * s + c[9]) * s + c[11]
    power: float = _power_of_two(rounded)
    return r * (odd + r * even), power


@scalar
def log1p_unit(x: float) -> float:
    """log(1 + x) for x in 0 to 1, by log(u) = 2 atanh((u - 1)/(u + 1)) with u = 1 + x or half of that."""
    halved = x > 0.41421356237309503
    z = (x - 1.0 if halved else x) / (x + (3.0 if halved else 2.0))
    s = z * z
    t = s * s
    c = _ATANH_SERIES
    even = ((((c[0] * t + c[2]) * t + c[4]) * t + c[6]) * t + c[8]) * t + c[10]
    odd = (((c[1] * t + c[3]) * t + c[5]) * t + c[7]) * t + c[9]
    return z * (even + s * odd) + (_LN2 if halved else 0.0)


@scalar
def log1p(x: float) -> float:
    """log(1 + x) for x from 0 to 1e300."""
    twos: float = _exponent_field(1.0 + x) - 1023.0
    mantissa: float = (1.0 + x) * _power_of_two(_ROUNDER - twos)
    return twos * _LN2 + log1p_unit(x if twos == 0.0 else mantissa - 1.0)  # Just below 1, 1 + x rounds to 2.
