"""The conditional logit against xlogit, from a frame to coefficients and standard errors."""

import numpy as np
from harness import answer, cost, limit, main, numeric, race

import logitlab as ll

PREDICTORS = [f"x{j}" for j in range(6)]
FORMULA = f"y ~ {' + '.join(PREDICTORS)} + strata(s)"


def choices(sets, size=11):
    """One case in each set."""
    frame = numeric(sets * size, len(PREDICTORS))
    eta = frame[PREDICTORS].to_numpy() @ np.linspace(-0.6, 0.6, len(PREDICTORS))
    scores = (eta + np.random.default_rng(1).gumbel(size=len(eta))).reshape(sets, size)
    is_case = scores == scores.max(axis=1, keepdims=True)
    return frame.assign(y=1 * is_case.ravel(), s=np.arange(sets).repeat(size), place=np.tile(np.arange(size), sets))


def by_xlogit(frame):
    from xlogit import MultinomialLogit

    model = MultinomialLogit()
    model.fit(frame[PREDICTORS], frame["y"], PREDICTORS, alts=frame["place"], ids=frame["s"], verbose=0)
    return model.coeff_, model.stderr


def against_xlogit():
    """xlogit needs the rows of a set together, so for mixed rows its time includes sorting them."""
    frame = choices(100_000)
    peers = {"xlogit": lambda: by_xlogit(frame)}
    race("conditional, 100,000 sets of 11", lambda: answer(ll.fit(FORMULA, frame)), peers, 3, 1e-3, budget=1.0)
    mixed = frame.sample(frac=1, random_state=1)
    peers = {"xlogit": lambda: by_xlogit(mixed.sort_values(["s", "place"]))}
    race("the same, rows in any order", lambda: answer(ll.fit(FORMULA, mixed)), peers, 3, 1e-3, budget=1.0)


def growth():
    small, large = choices(100_000), choices(1_000_000)
    cost("conditional, ten times the sets", lambda: ll.fit(FORMULA, large), lambda: ll.fit(FORMULA, small), 12, 0.5)
    frame = numeric(100_000, len(PREDICTORS)).assign(s=np.arange(100_000) % 10)
    limit("ten sets of 10,000 rows, with 3,900 cases each", lambda: ll.fit(FORMULA, frame), 5, budget=0.5)


if __name__ == "__main__":
    main([against_xlogit, growth])
