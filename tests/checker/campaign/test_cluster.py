import subprocess
import sys

import pytest

from relayspec.checker.campaign import check
from relayspec.checker.generate import Options
from tests.checker import wrong_passes as wrong

distributed = pytest.importorskip("distributed", reason="needs the dask extra")


@pytest.fixture
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **settings) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        command += ["--dashboard-address=127.0.0.1:0", "--name"]
        workers = {name: subprocess.Popen([*command, name], stderr=subprocess.DEVNULL) for name in "ab"}
        try:
            local.wait_for_workers(2, timeout=120)
            yield local, workers
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


def test_a_campaign_outlives_a_worker_that_is_killed_at_work(cluster):
    local, workers = cluster
    killed = []

    def kill_a_busy_worker(report):
        busy = [worker.name for worker in list(local.scheduler.workers.values()) if worker.processing]
        if report.programs and busy and not killed:
            killed.append(report.programs)
            workers[busy[0]].kill()

    def faulty(module):
        return wrong.write_dropping_dce(module)

    settings = {"programs": 60, "options": Options(size=12, features=("let", "references", "tuples"))}
    report = check(faulty, scheduler=local.scheduler_address, progress=kill_a_busy_worker, **settings)
    assert 0 < killed[0] < 60
    assert [finding.kind for finding in report.findings] == ["differs"]
    assert report.total.verdicts == check(faulty, **settings).total.verdicts
