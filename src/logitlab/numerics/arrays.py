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
