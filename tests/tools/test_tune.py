"""`lamina tune`, with a judge that is not a clock."""

import itertools
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina import api
from lamina.tools.cli import main
from lamina.tools.explaining.compilation import Compilation
from lamina.tools.tuning import racing
from lamina.tools.tuning.candidates import Proposal, ScheduleFile
from lamina.tools.tuning.mutations import Site, mutations
from lamina.tools.tuning.search import Search
from lamina.tools.workload import Workload

SOURCE = """pipeline smooth(img: u8[H, W] border clamp, bias: i32 = 0) -> (out: u8[H, W]) {
  wide[y, x] = img[y, x] + 1
  across[y, x] = (wide[y, x - 1] + wide[y, x] + wide[y, x + 1]) // 3
  out[y, x] = (across[y - 1, x] + across[y + 1, x]) // 2 + bias
}
"""
OWN = "schedule smooth for cpu {\n  out.split(y, yo, yi, 5).parallel(yo)\n}\n"
IMAGE = np.random.default_rng(0).integers(0, 256, (40, 70), np.uint8)


@pytest.fixture(autouse=True)
def _files(command):
    Path("p.lam").write_text(SOURCE)
    Path("own.lam").write_text(SOURCE + OWN)
    np.save("img.npy", IMAGE)


@pytest.fixture
def only_openings(monkeypatch):
    monkeypatch.setattr(Search, "_survey", lambda *_: [])


def test_with_no_time_it_writes_the_automatic_schedule(command):
    Path('a "b"').mkdir()
    Path("p.lam").rename('a "b"/p.lam')
    Path("std").mkdir()
    printed = command("""tune 'a "b"/p.lam' img.npy --seconds 0 -o std/fast.lam""")
    assert "tried 0 schedules\n" in printed and "with the automatic schedule" in printed
    assert Path("std/fast.lam").read_text().endswith(command("""compile 'a "b"/p.lam' --emit schedule"""))
    command("run std/fast.lam img.npy -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), lamina.compile(SOURCE, target="reference")(IMAGE))


@pytest.mark.parametrize("wins", [True, False])
def test_a_schedule_is_kept_only_if_it_wins(command, monkeypatch, only_openings, wins):
    monkeypatch.setattr(Search, "_openings", lambda self, every=Search._openings: every(self)[:1])
    monkeypatch.setattr(racing, "challenge", lambda *_: (0.001, 0.002) if wins else None)
    printed = command("tune own.lam img.npy --set bias=3")
    assert ("1 faster\n" in printed) == ("2.00 times as fast" in printed) == wins
    assert ("split(y, yo, yi, 5)" in Path("own.tuned.lam").read_text()) == wins


def test_a_candidate_that_skips_work_is_not_kept(command, monkeypatch, only_openings):
    def with_a_fault(self, directives, text=ScheduleFile.text):
        return text(self, directives).replace(
            "own.lam", "faulty.lam" if any(5 in d.args for d in directives) else "own.lam"
        )

    Path("faulty.lam").write_text(SOURCE.replace("+ bias", "+ (x == 3 and y == 7)"))
    monkeypatch.setattr(ScheduleFile, "text", with_a_fault)
    monkeypatch.setattr(racing, "challenge", lambda *_: None)
    assert "1 with another result" in command("tune own.lam img.npy")


def test_ctrl_c_stops_a_trial_and_keeps_the_best(command, monkeypatch):
    def survey(*_):
        Path("child").write_text(str(os.getpid()))
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)
        Path("finished").touch()

    monkeypatch.setattr(Search, "_survey", survey)
    monkeypatch.setattr(Search, "_openings", lambda self, every=Search._openings: every(self)[:1])
    monkeypatch.setattr(racing, "challenge", lambda *_: (0.001, 0.002))
    assert "wrote fast.lam: 1.000 ms" in command("tune own.lam img.npy -o fast.lam --seconds 600")
    assert not Path("finished").exists()
    assert "split(y, yo, yi, 5)" in Path("fast.lam").read_text()
    assert not Path("/proc", Path("child").read_text()).exists()


def test_a_crash_in_a_trial_is_survived(monkeypatch, only_openings, capfd):
    monkeypatch.setattr(Search, "_compile", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert main(["tune", "p.lam", "img.npy"]) == 0
    printed, warned = capfd.readouterr()
    assert "1 crashed" in printed and warned.startswith("warning: a crash") and Path("p.tuned.lam").exists()


def test_the_search_goes_on_from_each_winner(command, monkeypatch):
    def survey(self, every=Search._survey):
        used = {directive.name for directive in self.best.candidate.directives}
        wanted = [name for name in ("compute_inline", "parallel") if name not in used][:1]
        proposals = every(self) if wanted else []
        return [proposal for proposal in proposals if any(d.name in wanted for d in proposal.directives)][:1]

    monkeypatch.setattr(Search, "_survey", survey)
    monkeypatch.setattr(Search, "_openings", lambda _: [])
    monkeypatch.setattr(racing, "challenge", lambda *_: (0.001, 0.002))
    assert "tried 2 schedules: 2 faster" in command("tune p.lam img.npy")
    tuned = Path("p.tuned.lam").read_text()
    assert "across.compute_inline()" in tuned and "parallel(" in tuned


def test_each_kind_of_change_gives_new_code_with_the_same_result():
    file = ScheduleFile(Workload(api.request_for_file("p.lam", None, "cpu", False, None), {"img": IMAGE}, 2), "t.lam")
    start = file.compiled(Proposal(()))
    compilation, wanted = (
        Compilation(file.with_schedule(start.directives)),
        lamina.load("p.lam", target="reference")(IMAGE),
    )
    sites = [Site(compilation, start.directives, nests[0]) for nests in compilation.schedule.nests.values()]
    codes = {start.binary.code}
    for kind in zip(*map(mutations, sites), strict=True):
        proposal = list(itertools.chain(*kind))[-1]
        candidate = file.compiled(proposal)
        np.testing.assert_array_equal(api.native_kernel(candidate.binary, 2).call((), {"img": IMAGE}, None), wanted)
        assert candidate.binary.code not in codes, file.text(proposal.directives)
        codes.add(candidate.binary.code)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("p.lam img.npy -o p.lam", "would replace"),
        ("importer.lam img.npy -o p.lam --entry smooth", "would replace"),
        ("p.lam img.npy -o fast.mlir", "a schedule is a `.lam` file"),
        ("p.lam img.npy --seconds nan", "--seconds must be"),
        ("p.lam img.npy --set bias=0.5", "must be an integer"),
    ],
)
def test_mistakes_are_refused_and_change_no_file(command, line, message):
    Path("importer.lam").write_text('import "p.lam"')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command(f"tune {line}", fails=message)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
