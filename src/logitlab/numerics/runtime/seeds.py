"""Seeds: the user's, or one drawn so that it can be recorded."""

import secrets

from logitlab.arguments import require_count


def read_seed(seed: int | None) -> int:
    return secrets.randbits(31) if seed is None else require_count("seed", seed, 0, 2**63 - 1)
