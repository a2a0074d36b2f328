"""The cache of compiled kernels, tried on two small modules that are added to a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import logitlab as ll

FACTOR = "FACTOR = {}\n"
KERNEL = """
from logitlab.numerics.factor import FACTOR
from logitlab.numerics.runtime.compile import kernel

@kernel
def scaled(x):
    return FACTOR * x
"""
CALL = "from logitlab.numerics.scaled import scaled; print(scaled(4), sum(scaled.stats.cache_hits.values()))"
FILL_THE_DISK = (
    "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
    "resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\n"
)


@pytest.fixture
def package():
    copy = shutil.copytree(Path(ll.__file__).parent, "site/logitlab", ignore=shutil.ignore_patterns("__pycache__"))
    Path(copy, "numerics/factor.py").write_text(FACTOR.format(2))
    Path(copy, "numerics/scaled.py").write_text(KERNEL)
    return Path(copy)


def call(before=""):
    """What a new process prints: the kernel's answer, and whether it came from the cache."""
    home = os.path.abspath("home")
    settings = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    settings |= {"PYTHONPATH": os.path.abspath("site"), "HOME": home, "XDG_CACHE_HOME": home}
    return subprocess.run(
        [sys.executable, "-B", "-c", before + CALL], env=settings, capture_output=True, text=True, check=True
    )


def test_a_kernel_is_kept_outside_the_package_until_something_that_it_imports_changes(package):
    files = set(package.rglob("*"))
    first = call()
    assert (first.stdout, "This happens once" in first.stderr) == ("8 0\n", True)
    assert call().stdout == "8 1\n"
    assert set(package.rglob("*")) == files
    (package / "numerics/factor.py").write_text(FACTOR.format(3))
    assert call().stdout == "12 0\n"


def test_a_full_disk_or_a_file_cut_short_costs_a_compilation(package):
    assert call(FILL_THE_DISK).stdout == "8 0\n"
    assert call().stdout == "8 0\n"
    (kept,) = Path("home").rglob("scaled-*")
    kept.write_bytes(kept.read_bytes()[:100])
    assert [call().stdout, call().stdout] == ["8 0\n", "8 1\n"]


def test_a_kernel_runs_where_no_cache_can_be_written(package):
    Path("home").touch()  # Root may write anywhere, so a file stands in the folder's way.
    done = call()
    assert done.stdout == "8 0\n"
    assert "Set NUMBA_CACHE_DIR" in done.stderr


def test_a_kernel_runs_when_numba_has_lost_a_name_that_the_cache_uses(package):
    call()
    assert call("from numba.core import compiler; del compiler.CompileResult._rebuild\n").stdout == "8 0\n"
    cache = package / "numerics/runtime/cache.py"
    cache.write_text(cache.read_text().replace("caching.NullCache", "caching.NoLongerThere"))
    assert call().stdout == "8 0\n"


def test_the_users_own_numba_code_compiles_even_if_it_has_no_module():
    ll.fit("observed ~ voc", ll.example("sightability"))

    def square(x):
        return x * x

    square.__module__ = None
    assert numba.njit(square)(3.0) == 9
