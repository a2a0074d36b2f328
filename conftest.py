"""What the docstrings' examples may assume: `ll`, `Path`, and an empty folder to write in."""

from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import logitlab

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(doctest_namespace, tmp_path, monkeypatch):
    doctest_namespace.update(ll=logitlab, Path=Path)
    monkeypatch.chdir(tmp_path)


def pytest_addoption(parser):
    parser.addoption("--law-cases", type=int, default=0, help="Try the laws on so many random kinds of model.")
    parser.addoption("--law-seed", type=int, default=0, help="The seed of that search.")
