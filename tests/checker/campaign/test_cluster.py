import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import relayspec
from relayspec import InputError
from relayspec.checker.campaign import check
from relayspec.checker.generate import Options
from tests.checker import wrong_passes as wrong

distributed = pytest.importorskip("distributed", reason="needs the dask extra")

SMALL = Options(size=12, features=("let", "references", "tuples"))


class Cluster:
    def __init__(self, local):
        self.local, self.address, self.workers = local, local.scheduler_address, {}

    def start(self, *names, **settings):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        command += ["--dashboard-address=127.0.0.1:0", "--name"]
        for name in names:
            self.workers[name] = subprocess.Popen([*command, name], stderr=subprocess.DEVNULL, **settings)
        self.local.wait_for_workers(len(names), timeout=120)

    def busy_workers(self):
        return [
            self.workers[each.name] for each in list(self.local.scheduler.workers.values()) if each.processing
        ]


@pytest.fixture
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    # With no failures allowed, losing one worker is what losing four is by default.
    scheduler = {"dashboard": False, "allowed_failures": 0}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs=scheduler, **settings) as local:
        cluster = Cluster(local)
        try:
            yield cluster
        finally:
            for worker in cluster.workers.values():
                worker.kill()
                worker.wait()


def test_a_campaign_outlives_a_task_that_dask_gives_up_on(cluster):
    cluster.start("a", "b")
    killed = []

    def kill_a_busy_worker(report):
        if report.programs and not killed and (busy := cluster.busy_workers()):
            killed.append(report.programs)
            busy[0].kill()

    def faulty(module):
        return wrong.write_dropping_dce(module)

    settings = {"programs": 60, "options": SMALL}
    report = check(faulty, scheduler=cluster.address, progress=kill_a_busy_worker, **settings)
    assert 0 < killed[0] < 60
    assert {finding.kind for finding in report.findings} == {"differs"}
    assert report.total.verdicts == check(faulty, jobs=1, **settings).total.verdicts


def test_a_frozen_worker_does_not_hold_up_the_end_and_the_client_sleeps(cluster):
    cluster.start("a")
    cluster.workers["a"].send_signal(signal.SIGSTOP)
    start, cpu = time.monotonic(), time.thread_time()
    report = check("dce", scheduler=cluster.address, seconds=1, patience=0.5)
    assert time.monotonic() - start < 60
    assert time.thread_time() - cpu < 1
    assert report.exit_status == 3
    assert "abandoned" in str(report)


def test_a_worker_with_other_code_is_refused(cluster, tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(relayspec.__file__).parent, tmp_path / "relayspec", ignore=ignored)
    with (copy / "passes" / "dce.py").open("a") as file:
        file.write("EDITED = True\n")
    cluster.start("a", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    with pytest.raises(InputError, match="has other relayspec code"):
        check("dce", scheduler=cluster.address, programs=2)


def test_a_workers_import_error_reaches_the_user(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def run(module):\n    return module\n")
    monkeypatch.syspath_prepend(tmp_path)
    cluster.start("a")
    with pytest.raises(InputError, match="No module named 'only_here'"):
        check("only_here:run", scheduler=cluster.address, programs=2)
