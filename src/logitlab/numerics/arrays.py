"""Names for the array types that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]
# Positions, a mask or a slice.
RowIndex = NDArray[Any] | slice

# Kernels take this for an absent array, since None would compile each of them twice.
ABSENT: Floats = np.empty(0)


# Multiples of this, less their whole part, spread evenly over 0 to 1 and fall in with no cycle in the rows.
GOLDEN_STEP = 0.6180339887498949


def take_optional(values: Any, rows: RowIndex) -> Any:
    """A copy of some entries of an array that may be None."""
    return None if values is None else values[rows].copy()
