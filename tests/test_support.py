"""The comparison that the other tests rest on must be able to fail."""

import numpy as np
import pytest
from support import close


@pytest.mark.parametrize(
    ("found", "expected"), [(np.nan, np.nan), (None, None), ([], 1.0), ([], []), ([1.0], [1.0, 1.0]), (1.0, 1.1)]
)
def test_close_refuses(found, expected):
    with pytest.raises(AssertionError):
        close(found, expected)
