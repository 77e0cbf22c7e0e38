import os

import pytest

from lamina.runtime.processors import default_threads

V1 = "4:memory:/other\n3:cpu,cpuacct:/jobs/7\n"
V2 = "0::/jobs/7\n"


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        (None, {}, 16),
        (V2, {"jobs/7/cpu.max": "max 100000\n"}, 16),
        (V2, {"jobs/7/cpu.max": "250000 100000\n"}, 3),
        (V2, {"jobs/7/cpu.max": "800000 100000\n", "jobs/cpu.max": "200000 100000\n"}, 2),
        (V2, {"cpu.max": "10000 100000\n"}, 1),
        (V2, {"cpu.max": "6400000 100000\n"}, 16),
        (V1, {"cpu/jobs/7/cpu.cfs_quota_us": "-1\n", "cpu/jobs/7/cpu.cfs_period_us": "100000\n"}, 16),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 4),
    ],
)
def test_threads_respect_affinity_and_the_tightest_quota(tmp_path, monkeypatch, groups, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(0, 32, 2)))
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert default_threads(tmp_path) == threads
