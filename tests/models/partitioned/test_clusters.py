"""Work on a real cluster: two worker processes of the test's own, on the loopback interface."""

import os
import socket
import time
from concurrent.futures import Executor
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import close, simulated

import logitlab as ll
from logitlab.cli.app import run
from logitlab.models.partitioned import survey
from logitlab.numerics.runtime import replicates
from logitlab.reading import partitions as source

DATA = simulated(1200)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


def end_a_worker(client):
    """End one worker's process without warning. Its nanny starts another."""
    holders = [address for address, keys in client.has_what().items() if keys]
    address = holders[0]
    os.kill(client.run(os.getpid, workers=[address])[address], 9)
    deadline = time.monotonic() + 30
    while address in client.nthreads():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return address


@pytest.fixture
def losing_a_worker(client, monkeypatch):
    """After the first result of a run, end a worker that holds the data. Yields the addresses of those ended."""
    ended, next_result = [], replicates._next_result

    def then_end_one(waiting):
        result = next_result(waiting)
        if not ended:
            ended.append(end_a_worker(client))
        return result

    monkeypatch.setattr(replicates, "_QUEUED_ELSEWHERE", 2)  # So that jobs remain, however quick they are.
    monkeypatch.setattr(replicates, "_next_result", then_end_one)
    return ended


def test_the_data_are_unpacked_once_on_each_worker(client):
    def work(shared, job):
        time.sleep(0.02)
        return os.getpid(), id(shared), shared[0] + job

    pids, copies, sums = zip(
        *replicates.run_jobs(work, np.ones(500_000), range(60), title="", executor=client.get_executor()), strict=True
    )
    assert sums == tuple(range(1, 61))
    assert len(set(pids)) == len(set(zip(pids, copies, strict=True))) == 2
    moved = client.run(lambda dask_worker: sum(entry["total"] > 1e6 for entry in dask_worker.transfer_incoming_log))
    assert max(moved.values()) <= 1


def test_jobs_survive_the_loss_of_the_only_worker_that_holds_the_data(client, losing_a_worker):
    def work(shared, job):
        time.sleep(0.3)
        return shared + job

    assert replicates.run_jobs(work, 10, range(3), title="", executor=client.get_executor()) == [10, 11, 12]
    assert losing_a_worker


def test_an_error_in_a_job_comes_back_as_itself(client):
    with pytest.raises(ll.FormulaError, match="response"):
        replicates.run_jobs(ll.fit, "~ x", [DATA, DATA], title="", executor=client.get_executor())


STUDIES = {
    "bootstrap": lambda **how: ll.fit("y ~ x + f", DATA).confint(kind="bootstrap", seed=1, **how),
    "validation": lambda **how: ll.fit("y ~ x + f", DATA).validate(ll.folds(10, repeats=3), seed=1, **how).table,
    "balance": lambda **how: ll.balance_study("y ~ x", DATA, size=200, replicates=2000, seed=1, **how).estimates,
}


@pytest.mark.parametrize("name", STUDIES)
def test_results_equal_local_ones(name, client):
    pd.testing.assert_frame_equal(STUDIES[name](executor=client.get_executor()), STUDIES[name](), check_exact=True)


class _PublicOnly(Executor):
    """Dask's executor as it would be after its private names had changed."""

    def __init__(self, executor):
        self.submit = executor.submit


@pytest.mark.parametrize("name", STUDIES)
def test_results_need_no_private_name_of_dask(name, client):
    remote = STUDIES[name](executor=_PublicOnly(client.get_executor()))
    pd.testing.assert_frame_equal(remote, STUDIES[name](), check_exact=True)


@pytest.mark.parametrize("name", STUDIES)
def test_results_are_the_same_when_a_worker_ends_midway(name, client, losing_a_worker):
    remote = STUDIES[name](executor=client.get_executor())
    assert losing_a_worker
    pd.testing.assert_frame_equal(remote, STUDIES[name](), check_exact=True)


def test_a_fit_by_partition_runs_on_the_cluster_and_survives_a_worker(client, monkeypatch):
    monkeypatch.setattr(survey, "PILOT_ROWS", 200)
    mark, driver, formula = str(Path("ended").resolve()), os.getpid(), "y ~ ns(x, df = 3) + f"

    def read(place):
        if place == 3 and os.getpid() != driver and not os.path.exists(mark):
            open(mark, "w").close()
            os._exit(1)
        return DATA[place * 200 : place * 200 + 200]

    parts = dd.from_map(read, range(6), meta=DATA[:0])
    remote = ll.fit(formula, parts, robust="HC3")
    assert os.path.exists(mark)
    close(remote.predict().compute(), ll.fit(formula, DATA, robust="HC3").predict(), 1e-7)
    with pytest.raises(ll.DataError, match="not a finite number"):
        ll.fit("y ~ log(x)", parts)
    with dask.config.set(scheduler="threads"):
        close(remote.vcov, ll.fit(formula, parts, robust="HC3").vcov, 0, 0)


def test_the_command_uses_the_scheduler_that_it_is_given(cluster, capsys):
    dd.from_pandas(DATA, npartitions=3).to_parquet("rows")
    before = cluster.scheduler.n_tasks
    assert run(["fit", "rows", "y ~ x", "--scheduler", cluster.scheduler_address, "--save", "model.json"]) == 0
    assert cluster.scheduler.n_tasks > before
    close(ll.load("model.json").coef, ll.fit("y ~ x", DATA).coef, 1e-8)
    assert run(["fit", "example:kelp", "y ~ x", "--scheduler", cluster.scheduler_address]) == 2
    assert "folder of Parquet" in capsys.readouterr().err


def test_an_address_without_a_scheduler_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(source, "_SECONDS_TO_CONNECT", 0.3)
    dd.from_pandas(DATA, npartitions=1).to_parquet("rows")
    with socket.socket() as reserved:  # The test's own port, on which nothing listens.
        reserved.bind(("127.0.0.1", 0))
        assert run(["fit", "rows", "y ~ x", "--scheduler", f"tcp://127.0.0.1:{reserved.getsockname()[1]}"]) == 2
    assert "No Dask scheduler answers" in capsys.readouterr().err
