"""Full disks, interruptions, threads, forks and installs that cannot be written to."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import simulated

import logitlab as ll

pytest.importorskip("resource")

FORMULA = "observed ~ voc"
WRITERS = {
    "model.json": ["fit", "example:sightability", FORMULA, "--save"],
    "table.csv": ["example", "kelp", "-o"],
    "odds.png": ["fit", "example:sightability", FORMULA, "--plot"],
    "page.html": ["effect", "example:sightability", FORMULA, "voc", "-o"],
}
FILL_THE_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, resource.RLIM_INFINITY))\n"


def python(script, **environment):
    given = {name: value for name, value in (os.environ | environment).items() if value is not None}
    done = subprocess.run([sys.executable, "-c", script], env=given, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def each_writer(before):
    """The exit status of each command that writes, over an older file that must stay as it is."""
    for name in WRITERS:
        Path(name).write_text("older")
    commands = [[*words, name] for name, words in WRITERS.items()]
    done = python(f"from logitlab.cli.app import run\n{before}\nprint([run(words) for words in {commands}])")
    assert {path.name: path.read_text() for path in Path().iterdir()} == dict.fromkeys(WRITERS, "older")
    assert "Traceback" not in done.stderr
    return done.stdout.splitlines()[-1], done.stderr


def test_a_full_disk_leaves_no_partial_file_and_harms_no_older_one():
    statuses, messages = each_writer(FILL_THE_DISK)
    assert statuses == "[2, 2, 2, 2]"
    assert all(f"Could not write {name}" in messages for name in WRITERS)


def test_ctrl_c_once_the_draft_is_written_leaves_no_partial_file():
    interrupt = "import shutil, signal; shutil.copymode = lambda *_: signal.raise_signal(signal.SIGINT)"
    statuses, _ = each_writer(f"{interrupt}; signal.signal(signal.SIGINT, signal.default_int_handler)")
    assert statuses == "[130, 130, 130, 130]"


def test_ctrl_c_stops_long_work():
    script = """
        import os, signal, threading
        import logitlab as ll

        signal.signal(signal.SIGINT, signal.default_int_handler)
        fit = ll.fit("observed ~ voc", ll.example("sightability"))
        fit.confint(kind="bootstrap", replicates=200)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            fit.confint(kind="bootstrap", replicates=10_000_000)
        except KeyboardInterrupt:
            print(len(fit.confint(kind="bootstrap", replicates=200)))
    """
    assert python(textwrap.dedent(script)).stdout == "2\n"


@pytest.mark.parametrize("path", ["absent/model.json", "plain/model.json", "x" * 300 + ".json", "a\0b.json", "loop"])
def test_a_place_that_cannot_be_written_is_explained(path):
    Path("plain").write_text("older")
    Path("loop").symlink_to("loop/inside")
    with pytest.raises(ll.OptionError):
        ll.fit("y ~ x", simulated()).save(path)
    assert sorted(os.listdir()) == ["loop", "plain"]


def test_fits_from_several_threads_at_once():
    large, grouped = simulated(60_000), simulated(600).assign(g=np.arange(600) % 20)
    jobs = [
        lambda: ll.fit("y ~ x + f", large).coef,
        lambda: ll.fit("k ~ poly(x, 2) + z", large, trials="n", link="probit").se,
        lambda: ll.fit("y ~ x", grouped, method="firth").confint(),
        lambda: ll.fit("y ~ x + (1 | f)", grouped).predict()["probability"],
        lambda: ll.fit("y ~ z", grouped).confint(kind="bootstrap", replicates=300, seed=1),
    ]
    alone = [job() for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        for found, expected in zip(pool.map(lambda job: job(), jobs * 4), alone * 4, strict=True):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_fit_after_a_fork_has_its_own_threads():
    simulated(120_000).to_csv("rows.csv", index=False)
    script = """
        import multiprocessing
        import logitlab as ll

        def slope(_):
            return ll.fit("y ~ x + f", "rows.csv").coef["x"]

        before = slope(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(slope, range(2)).get(120) == [before] * 2)
    """
    assert python(textwrap.dedent(script), LOGITLAB_THREADS="2").stdout == "True\n"
