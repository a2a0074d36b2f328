"""Simulated data sets, each in the shape of a real kind of study. None of the rows was observed."""

import numpy as np
import pandas as pd

from logitlab.arguments import require_choice
from logitlab.numerics.arrays import Floats, Ints

# RandomState, unlike Generator, promises the same numbers in every NumPy release.
_Random = np.random.RandomState


def _draw(random: _Random, log_odds: Floats, trials: int = 1) -> Floats:
    return np.asarray(random.binomial(trials, 1 / (1 + np.exp(-log_odds))))


def _sightability(random: _Random) -> pd.DataFrame:
    """Aerial trials on collared moose: was the group seen, given the per cent of cover (`voc`)?"""
    count = 150
    year = np.repeat([2021, 2022, 2023], count // 3)
    voc = 5 * np.round(random.beta(1.6, 1.4, count) * 19).astype(int)
    size = 1 + random.poisson(1.1, count)
    log_odds = 2.2 - 0.04 * voc + 0.25 * (size - 2) + np.repeat([0.0, -0.4, -1.0], count // 3)
    return pd.DataFrame({"year": year, "observed": _draw(random, log_odds), "voc": voc, "group_size": size})


def _strata(_: _Random) -> pd.DataFrame:
    """For two surveys of moose, the plots in each stratum of expected density, and how many were flown."""
    return pd.DataFrame(
        {
            "year": np.repeat([2024, 2025], 3),
            "stratum": ["high", "low", "medium"] * 2,
            "plots": [40, 220, 150] * 2,
            "sampled": [10, 16, 20, 12, 16, 22],
        }
    )


def _survey(random: _Random) -> pd.DataFrame:
    """The groups of moose that were seen on those plots. Over the whole area, 7,400 are expected and then 5,200."""
    strata = _strata(random)
    cell = np.repeat(strata.index, strata["sampled"])
    groups_on_a_plot = np.outer([1.0, 0.7], [22.0, 4.5, 11.0]).ravel()
    plot = np.repeat(np.arange(len(cell)), random.poisson(groups_on_a_plot[cell] * random.gamma(8, 1 / 8, len(cell))))
    voc = 5 * np.round(random.beta(1.6, 1.4, len(plot)) * 19).astype(int)
    size = np.minimum(1 + random.poisson(1.1, len(plot)), 5)
    cows = random.binomial(size, 0.46)
    calves = random.binomial(np.minimum(size - cows, 2 * cows), 0.65)
    labels = np.concatenate([np.sort(random.permutation(row.plots)[: row.sampled]) + 1 for row in strata.itertuples()])
    groups = strata.loc[cell[plot], ["year", "stratum"]].assign(
        plot=labels[plot], animals=size, cows=cows, calves=calves, bulls=size - cows - calves, voc=voc, group_size=size
    )
    return groups[_draw(random, 1.75 - 0.04 * voc + 0.25 * (size - 2)) == 1].reset_index(drop=True)


def _kelp(random: _Random) -> pd.DataFrame:
    """Kelp stations on 20 reefs, healthy or degraded, with coordinates in kilometres."""
    reef = np.repeat(np.arange(20), 20)
    east, north = (random.uniform(0, 100, 20)[reef] + random.normal(0, 1.5, len(reef)) for _ in range(2))
    anomaly = 0.4 + 0.012 * (50 - north) + random.normal(0, 0.9, len(reef))
    upwelling = random.random_sample(len(reef)) < 0.4
    nitrate = np.maximum(7 + 3 * upwelling - anomaly + random.normal(0, 2.6, len(reef)), 0.1)
    healthy = _draw(random, -0.9 - 1.2 * anomaly + 0.28 * nitrate)
    return pd.DataFrame(
        {
            "reef": [f"R{number + 1:02}" for number in reef],
            "east": east.round(1),
            "north": north.round(1),
            "temp_anomaly": anomaly.round(2),
            "nitrate": nitrate.round(1),
            "upwelling": np.where(upwelling, "yes", "no"),
            "status": np.where(healthy, "healthy", "degraded"),
        }
    )


def _mortality(random: _Random) -> pd.DataFrame:
    """Forest cells in a drought: did trees die, given the water deficit (mm), its anomaly and the basal area?"""
    count = 10_000
    deficit, area = random.normal(650, 170, count).clip(100), random.gamma(4, 7, count)
    anomaly = random.normal(0.6, 0.6, count)
    log_odds = -4.9 + 0.0024 * deficit + 0.05 * area + 0.8 * anomaly
    return pd.DataFrame(
        {
            "dead": _draw(random, log_odds),
            "deficit": deficit.round(),
            "basal_area": area.round(1),
            "anomaly": anomaly.round(2),
        }
    )


def _pines(random: _Random) -> pd.DataFrame:
    """Trees in 120 stands, remeasured after 4 to 8 `years`. Diameters are in cm, and plot areas in m²."""
    stands = 120
    sizes = 25 + random.poisson(25, stands)
    stand = np.repeat(np.arange(stands), sizes)
    dbh = (2.5 + (9 * np.exp(random.normal(0, 0.28, stands))[stand] - 2.5) * random.gamma(5, 0.2, len(stand))).round(1)
    area, years = random.choice([300, 400, 500], stands)[stand], random.randint(4, 9, stands)[stand]
    birch = random.random_sample(len(stand)) < random.beta(1, 5, stands)[stand]
    basal_area = np.bincount(stand, np.pi / 4 * dbh**2 / area)[stand].round(1)
    log_odds = -6.9 + 9 / dbh + 0.09 * basal_area + 0.5 * birch + random.normal(0, 1.0, stands)[stand]
    survival = (1 + np.exp(log_odds)) ** -years.astype(float)
    return pd.DataFrame(
        {
            "stand": stand + 1,
            "plot_area": area,
            "species": np.where(birch, "birch", "pine"),
            "dbh": dbh,
            "basal_area": basal_area,
            "years": years,
            "dead": (random.random_sample(len(stand)) > survival).astype(int),
        }
    )


def _census(random: _Random) -> pd.DataFrame:
    """One row a tree a census: 40 stands, each measured four times. Diameters are in cm, and plot areas in m²."""
    return pd.concat([_censuses_of_stand(random, stand + 1) for stand in range(40)], ignore_index=True)


def _censuses_of_stand(random: _Random, stand: int) -> pd.DataFrame:
    """Between censuses some trees die, some stands are thinned, and small trees grow in."""
    area, year, count = random.choice([300, 400, 500]), random.randint(1998, 2004), 25 + random.poisson(25)
    effect, birch_share = random.normal(0, 0.7), random.beta(1, 5)
    dbh = (2.5 + (9 * np.exp(random.normal(0, 0.28)) - 2.5) * random.gamma(5, 0.2, count)).round(1)
    birch, status = random.random_sample(count) < birch_share, np.full(count, "alive")
    censuses = []
    for _ in range(4):
        alive = status == "alive"
        trees = {"stand": stand, "plot_area": area, "tree": np.arange(len(dbh)) + 1, "year": year}
        trees |= {"species": np.where(birch, "birch", "pine"), "dbh": np.where(alive, dbh, np.nan), "status": status}
        censuses.append(pd.DataFrame(trees)[status != ""])
        years, basal_area = random.randint(4, 8), np.pi / 4 * np.sum(dbh[alive] ** 2) / area
        log_odds = -6.9 + 9 / dbh + 0.09 * basal_area + 0.5 * birch + effect
        died = random.random_sample(len(dbh)) > (1 + np.exp(log_odds)) ** -float(years)
        cut = random.random_sample(len(dbh)) < (0.25 if random.random_sample() < 0.15 else 0.0)
        recruits = random.poisson(3)
        status = np.append(np.select([~alive, cut, died], ["", "cut", "dead"], "alive"), ["alive"] * recruits)
        dbh = np.append(dbh + years * random.gamma(8, 0.025, len(dbh)), random.uniform(2.5, 4, recruits)).round(1)
        birch, year = np.append(birch, random.random_sample(recruits) < birch_share), year + years
    return pd.concat(censuses)


def _nests(random: _Random) -> pd.DataFrame:
    """One row a visit to 400 nests at 20 sites, hidden by some per cent of `cover`. The young leave after 28 days."""
    period, effects, visits = 28, random.normal(0, 0.4, 20), []
    for nest in range(400):
        site, cover, age = nest // 20, random.randint(10, 96), random.randint(1, 13)
        laid, status = np.datetime64("2024-04-20") + random.randint(0, 45), "active"
        while True:
            visits.append((nest + 1, f"S{site + 1:02}", cover, str(laid + age), age, status))
            if status != "active":
                break
            ages = np.arange(age, min(age + random.randint(3, 8), period + 1))
            survived = _draw(random, 1.7 + 0.05 * ages + 0.015 * cover + effects[site]).all()
            age += len(ages)
            if not survived:
                status = "failed"
            elif age > period:
                status = "fledged"
    return pd.DataFrame(visits, columns=["nest", "site", "cover", "date", "age", "status"])


def _growth(random: _Random) -> pd.DataFrame:
    """Tubes that showed bacterial growth, of ten at each temperature (°C), pH and per cent of salt."""
    grid = np.meshgrid([7, 13, 19, 25, 31], [4.5, 5.0, 5.5, 6.0, 6.5], [0.5, 2.0, 3.5, 5.0], indexing="ij")
    temp, ph, salt = (axis.ravel() for axis in grid)
    warm, sour = (temp - 19) / 6, (ph - 5.5) / 0.5
    log_odds = 0.9 + 1.7 * warm - 0.45 * warm**2 + 1.5 * sour + 0.3 * warm * sour - 0.7 * (salt - 2.75)
    return pd.DataFrame({"temp": temp, "ph": ph, "salt": salt, "positive": _draw(random, log_odds, 10), "tubes": 10})


def _germination(random: _Random) -> pd.DataFrame:
    """Dishes of 50 seeds, six for each species and treatment. Dishes differ more than chance alone would make them."""
    species, treatments = ["Acacia", "Banksia", "Grevillea"], ["control", "heat", "scarified", "smoke"]
    log_odds = np.array([[-1.8, 0.9, 1.6, -1.6], [0.3, 0.2, 0.5, 0.9], [-1.5, -0.7, -0.5, 0.8]])
    row, column, dish = (axis.ravel() for axis in np.indices((*log_odds.shape, 6)))
    mean, precision = 1 / (1 + np.exp(-log_odds[row, column])), 25
    chance = random.beta(precision * mean, precision * (1 - mean))
    return pd.DataFrame(
        {
            "species": np.take(species, row),
            "treatment": np.take(treatments, column),
            "dish": dish + 1,
            "germinated": random.binomial(50, chance),
            "seeds": 50,
        }
    )


def _quadrats(random: _Random) -> pd.DataFrame:
    """The per cent of moss cover in ten quadrats at each of 12 sites, by the per cent of shade. Some have none."""
    site = np.repeat(np.arange(12), 10)
    grazed, shade = site % 2 == 1, random.uniform(0, 100, len(site)).round()
    log_odds = -1.6 + 0.025 * shade - 0.9 * grazed + random.normal(0, 0.4, 12)[site]
    mean, precision = 1 / (1 + np.exp(-log_odds)), 9
    cover = (100 * random.beta(precision * mean, precision * (1 - mean))).round(1).clip(0.1, 99.9)
    return pd.DataFrame(
        {
            "site": site + 1,
            "grazed": np.where(grazed, "yes", "no"),
            "shade": shade,
            "cover": cover * _draw(random, log_odds + 2.6),
        }
    )


def _steps(random: _Random) -> pd.DataFrame:
    """Twelve collared deer. Each `step` has the place that a deer `used`, and ten that it could have reached.

    Deer select cover (%) and keep away from roads (m), each to its own degree, and females more than males.
    """
    deer, steps, places = 12, 60, 11
    shape, animal = (deer * steps, places), np.repeat(np.arange(deer), steps)[:, None]
    is_female = animal % 2 == 0
    habitat = random.choice(3, shape, p=[0.5, 0.3, 0.2])
    cover = (100 / (1 + np.exp(random.normal(0, 0.7, (shape[0], 1)) + random.normal(0, 0.9, shape)))).round()
    road = np.exp(random.normal(6, 0.6, (shape[0], 1)) + random.normal(0, 0.6, shape)).round()
    of_cover, of_road = random.normal(0.012, 0.007, deer)[animal], random.normal(0.45, 0.2, deer)[animal]
    score = (of_cover + 0.018 * is_female) * cover + of_road * np.log(road) + np.array([0.0, 0.6, -0.7])[habitat]
    score = score + random.gumbel(size=shape)
    columns = {
        "animal": np.array([f"D{number + 1:02}" for number in range(deer)])[animal],
        "sex": np.where(is_female, "female", "male"),
        "step": np.arange(1, shape[0] + 1)[:, None],
        "used": (score == score.max(axis=1, keepdims=True)).astype(int),
        "cover": cover.astype(int),
        "road": road.astype(int),
        "habitat": np.array(["forest", "meadow", "wetland"])[habitat],
    }
    return pd.DataFrame({name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()})


def _field(random: _Random, x: Ints, y: Ints, wavelength: float) -> Floats:
    """A smooth random surface with a variance of 1, as a sum of waves."""
    waves = 40
    along_x, along_y = random.normal(0, 2 * np.pi / wavelength, (2, waves, 1))
    return np.asarray(
        np.cos(along_x * x + along_y * y + random.uniform(0, 2 * np.pi, (waves, 1))).sum(0) * np.sqrt(2 / waves)
    )


def _landscape(random: _Random) -> pd.DataFrame:
    """One row for each 200 m cell of 20 × 16 km, from the north-west corner. `chance` is the truth about an orchid.

    It likes middle heights and north slopes, and is indifferent to the canopy. It also follows something unmeasured.
    """
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(100, 20_000, 200), np.arange(15_900, 0, -200)))
    elevation = 900 + 170 * _field(random, x, y, 16_000) + 140 * _field(random, x, y, 3500)
    southward, eastward = np.gradient(elevation.reshape(80, 100))
    aspect = np.arctan2(-eastward, southward).ravel()
    canopy = 100 / (1 + np.exp(-_field(random, x, y, 3000)))
    log_odds = 0.3 - ((elevation - 900) / 190) ** 2 + 0.9 * np.cos(aspect) + 1.3 * _field(random, x, y, 17_000)
    return pd.DataFrame(
        {
            "x": x + 500_000,
            "y": y + 5_100_000,
            "elevation": elevation.round(),
            "aspect": np.degrees(aspect).round() % 360,
            "canopy": canopy.round(),
            "chance": (1 / (1 + np.exp(-log_odds))).round(4),
        }
    )


def _orchids(random: _Random) -> pd.DataFrame:
    """Was the orchid `present` in 900 cells of that landscape? Nobody went to its north-east corner."""
    cells = _landscape(random)
    visited = cells[(cells["x"] < 513_000) | (cells["y"] < 5_110_000)]
    plots = visited.iloc[np.sort(random.permutation(len(visited))[:900])].reset_index(drop=True)
    return plots.drop(columns="chance").assign(present=random.binomial(1, plots["chance"]))


_EXAMPLES = {
    "landscape": _landscape,
    "orchids": _orchids,
    "sightability": _sightability,
    "survey": _survey,
    "strata": _strata,
    "kelp": _kelp,
    "mortality": _mortality,
    "pines": _pines,
    "census": _census,
    "nests": _nests,
    "growth": _growth,
    "germination": _germination,
    "quadrats": _quadrats,
    "steps": _steps,
}


def example(name: str) -> pd.DataFrame:
    """A simulated data set.

    Parameters
    ----------
    name : str
        "sightability" has trials on moose seen from the air, and "survey" and "strata" two surveys of them. "kelp" has
        kelp stations, and "mortality" tree death in forest cells. "pines" has remeasured trees in stands, "census" such
        trees with one row a census, and "nests" visits to nests. "growth" has bacterial growth in a factorial design,
        "germination" seeds of three species under four treatments, "quadrats" moss cover, and "steps" the places that
        deer chose among those within reach.
        "landscape" has every cell of a region, and "orchids" a survey of some of them.

    Examples
    --------
    >>> list(ll.example("sightability").columns)
    ['year', 'observed', 'voc', 'group_size']
    """
    require_choice("name", name, tuple(_EXAMPLES))
    return _EXAMPLES[name](_Random(2))
