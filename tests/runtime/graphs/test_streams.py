"""Streams. Nothing here is timed: a device that waits for an event shows what overlaps."""

import gc
import itertools
import json
import signal
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import lamina
from lamina.runtime.graphs import execution, stream

pytestmark = pytest.mark.xdist_group("streams")
TEXT = """
pipeline look(a: i32[N]) -> (out: i32[N]) { out[x] = a[a[x]] }
pipeline main(a: i32[N], gain: i32 = 1) -> (out: i32[N]) {
  b = look(a)
  out[x] = gain * (b[x] + a[x])
}"""
MODES = pytest.mark.parametrize("overlap", [None, False, True])


@pytest.fixture(params=["whole", "mapped"])
def program(request):
    return lamina.compile(TEXT, mapping={"b": "cpu#1"} if request.param == "mapped" else None)


@pytest.fixture
def mapped():
    return lamina.compile(TEXT, mapping={"b": "cpu#1"})


@pytest.fixture(autouse=True)
def _no_thread_is_left():
    yield
    assert not stream_threads()


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("lamina-stream")]


def frame(number):
    return np.random.default_rng(number).integers(0, 9, 9, np.int32)


def expected(a, gain=1):
    return (gain * (a[a] + a)).tolist()


def hold_parts(monkeypatch, before):
    """Has `before(inputs)` called ahead of each part."""
    run = execution._Part.run
    monkeypatch.setattr(execution._Part, "run", lambda *given: (before(given[1]), run(*given))[1])


@MODES
def test_results_keep_their_order_though_the_source_reuses_its_buffer(program, overlap):
    def source(buffer=frame(0)):  # noqa: B008
        for number in range(40):
            buffer[:] = frame(number)
            yield buffer

    results = [*program.stream(source(), overlap=overlap, gain=3)]
    assert [each.tolist() for each in results] == [expected(frame(number), 3) for number in range(40)]


@MODES
def test_a_frame_may_have_several_arguments(program, overlap):
    frames = [(frame(0), 2), {"a": frame(1), "gain": 5}, frame(2), memoryview(frame(3))]
    frames = [frame(2), *frames, frame(2).repeat(2)[::2], frame(2).astype(">i4")]
    results = [each.tolist() for each in program.stream(frames, overlap=overlap)]
    assert results == [
        expected(frame(number), gain) for number, gain in zip([2, 0, 1, 2, 3, 2, 2], [1, 2, 5, 1, 1, 1, 1], strict=True)
    ]


def test_every_frame_comes_once_as_the_stream_changes_its_way(mapped, monkeypatch):
    for name, value in {
        "_STRETCH_FRAMES": 3,
        "_STRETCH_SECONDS": 0,
        "_SAMPLE_SECONDS": 0,
        "_HANDOVER_SECONDS": -1,
    }.items():
        monkeypatch.setattr(stream, name, value)
    for count in (0, 1, 2, 3, 12, 13, 14, 60):
        results = [each.tolist() for each in mapped.stream(map(frame, range(count)))]
        assert results == [expected(frame(number)) for number in range(count)]


def test_nodes_overlap_across_frames(mapped, monkeypatch):
    meeting, visits = threading.Barrier(2, timeout=60), itertools.count()
    hold_parts(monkeypatch, lambda _: next(visits) in (1, 2) and meeting.wait())
    assert len([*mapped.stream([frame(0), frame(1)], overlap=True)]) == 2


@MODES
def test_the_source_is_read_only_a_little_ahead(program, overlap):
    taken = itertools.count()
    frames = (frame(0) for _ in taken)
    assert len([*itertools.islice(program.stream(frames, in_flight=3, overlap=overlap), 10)]) == 10
    assert next(taken) <= 12


@MODES
@pytest.mark.parametrize("bad", [np.int32([0, 7]), np.float32([0]), "text"], ids=["read", "type", "no array"])
def test_an_error_comes_at_its_frame(program, overlap, bad):
    with pytest.raises(lamina.Error) as alone:
        program(bad)
    results = program.stream([*map(frame, range(5)), bad, frame(6)], overlap=overlap)
    assert [next(results).tolist() for _ in range(5)] == [expected(frame(number)) for number in range(5)]
    with pytest.raises(lamina.Error) as streamed:
        next(results)
    assert str(streamed.value) == str(alone.value) and "frame 5" in streamed.value.__notes__[0]


@MODES
def test_the_error_of_a_source_follows_its_results(program, overlap):
    def source():
        yield from map(frame, range(3))
        raise OSError("unplugged")

    results = []
    with pytest.raises(OSError, match="unplugged"):
        for result in program.stream(source(), overlap=overlap):
            results.append(result)
    assert len(results) == 3


def test_leaving_early_frees_everything(mapped, monkeypatch):
    arrays = []
    hold_parts(monkeypatch, lambda inputs: arrays.extend(weakref.ref(a) for a in inputs if isinstance(a, np.ndarray)))
    gc.disable()
    try:
        for _ in mapped.stream(map(frame, itertools.count()), overlap=True):
            if len(arrays) > 12:
                break
        assert not stream_threads() and not any(array() is not None for array in arrays)
    finally:
        gc.enable()


def test_ctrl_c_does_not_wait_for_a_running_node(mapped, monkeypatch):
    release, main = threading.Event(), threading.get_ident()
    hold_parts(monkeypatch, lambda _: release.is_set() or (signal.pthread_kill(main, signal.SIGINT), release.wait(60)))
    with pytest.raises(KeyboardInterrupt):
        next(mapped.stream([frame(0)], overlap=True))
    (running,) = stream_threads()
    release.set()
    running.join()


@pytest.mark.parametrize("overlap", [None, True])
def test_memory_stays_level(mapped, overlap):
    tracemalloc.start()
    try:
        results = mapped.stream(itertools.repeat(frame(0), 1200), overlap=overlap)
        levels = [tracemalloc.get_traced_memory()[0] for number, _ in enumerate(results) if number in (200, 1199)]
    finally:
        tracemalloc.stop()
    assert levels[1] - levels[0] < 16 * 1000


def test_push_pop_and_wait(program):
    with program.launch(in_flight=3, gain=2) as launch:
        with pytest.raises(lamina.Error, match="no frame to pop"):
            launch.pop()
        launch.push(a := frame(0))
        a[:] = 99
        launch.push(a)
        launch.lend(frame(2), gain=4)
        with pytest.raises(lamina.Error, match="the stream is full"):
            launch.push(a)
        assert launch.pop().tolist() == expected(frame(0), 2)
        with pytest.raises(lamina.Error, match="`a` is read outside"):
            launch.pop()
        launch.wait()
        with pytest.raises(lamina.Error, match="after `wait`"):
            launch.push(a)
        assert [each.tolist() for each in launch] == [expected(frame(2), 4)]


def test_one_thread_may_push_while_another_pops(mapped):
    def produce():
        for number in range(50):
            launch.push(frame(number))
        launch.wait()

    with mapped.launch(in_flight=2, blocking=True) as launch:
        (producer := threading.Thread(target=produce)).start()
        assert [each.tolist() for each in launch] == [expected(frame(number)) for number in range(50)]
        producer.join()


@MODES
def test_a_plain_function_writes_each_frame_before_the_next_is_taken(overlap):
    double = lamina.compile("""func.func @f(%a: memref<1xi32>) -> i32 {
      %v = affine.load %a[0] : memref<1xi32>
      %w = arith.addi %v, %v : i32
      affine.store %w, %a[0] : memref<1xi32>
      return %w : i32 }""")
    a = np.int32([1])
    assert [*double.stream([a] * 5, overlap=overlap)] == [2, 4, 8, 16, 32] and a == [32]


def test_a_timeline_has_a_track_for_each_lane(mapped, tmp_path):
    assert len([*mapped.stream(map(frame, range(3)), timeline=tmp_path / "t.json", overlap=True)]) == 3
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = [(tracks[event["tid"]], event["name"], event["args"]["frame"]) for event in events if event["ph"] == "X"]
    assert sorted(spans) == [(*part, number) for part in [("cpu", "out"), ("cpu#1", "b")] for number in range(3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"in_flight": 0}, "`in_flight` must be an integer from 1"),
        ({"overlap": "yes"}, "`overlap` must be"),
        ({"policy": "best"}, "`policy` must be"),
        ({"timeline": "missing/t.json"}, "there is no folder missing"),
        ({"timeline": "program.lam"}, "must end with `.json`"),
    ],
)
def test_bad_options_are_refused_at_once(mapped, options, message):
    with pytest.raises(lamina.Error, match=message):
        mapped.stream([], **options)


@MODES
def test_the_user_moves_a_node_between_frames(mapped, overlap):
    lanes = []
    results = mapped.stream(map(frame, range(20)), overlap=overlap, policy=lambda r: lanes.append(r.mapping["b"]))
    for number, result in enumerate(results):
        assert result.tolist() == expected(frame(number))
        if number == 5:
            mapped.remap({"b": "cpu#2"})
    assert [lane for lane, _ in itertools.groupby(lanes)] == ["cpu#1", "cpu#2"] and len(lanes) == 20
    with pytest.raises(lamina.Error, match="no node `c`"):
        mapped.remap({"c": "cpu"})
    assert mapped.mapping == {"b": "cpu#2", "out": "cpu"}


@MODES
@pytest.mark.parametrize("policy", ["auto", lambda report: report.failed and {"b": "cpu"}], ids=["auto", "own"])
def test_no_frame_is_lost_when_a_device_fails(policy, overlap):
    program = lamina.compile(TEXT, mapping={"b": "cpu:scalar"}, devices=["cpu", "cpu:scalar"])
    results = program.stream(map(frame, range(12)), overlap=overlap, policy=policy)
    seen = [next(results).tolist()]
    with lamina.simulate("cpu:scalar", fails=True):
        seen += [each.tolist() for each in results]
        assert seen == [expected(frame(number)) for number in range(12)] and program.mapping["b"] == "cpu"
        program.remap({"b": "cpu:scalar"})
        with lamina.simulate("cpu:scalar", slowdown=2):  # which gives way to the outer one again
            program(frame(0))
        with pytest.raises(lamina.Error, match="cpu:scalar failed"):
            next(program.stream([frame(0)], overlap=overlap))


def test_a_misspelt_device_is_refused():
    with pytest.raises(lamina.Error, match=r"takes a device .* found 'opnecl'"), lamina.simulate("opnecl", fails=True):
        pass
    with pytest.raises(lamina.Error, match="cannot put the program on `tpu`: unknown target"):
        lamina.compile(TEXT, mapping="auto", devices=["tpu", "cpu"])(frame(0))


def test_auto_leaves_a_slow_device(monkeypatch):
    """Each part is said to take a fixed time."""
    from lamina.runtime.graphs import adapting, choosing, frames

    seconds, clock = {"cpu": 3e-3, "cpu:scalar": 1e-3}, [0.0]
    span = frames.Span
    monkeypatch.setattr(frames, "Span", lambda lane, name, *_: span(lane, name, 0, seconds[lane.split("#")[0]], False))
    monkeypatch.setattr(choosing, "_SECONDS", 0)
    monkeypatch.setattr(adapting.time, "monotonic", lambda: clock[0])
    program = lamina.compile(TEXT, mapping="auto", devices=["cpu", "cpu:scalar"])
    assert program(frame(0)).tolist() == expected(frame(0)) and {*program.mapping.values()} == {"cpu:scalar"}
    results = program.stream(map(frame, itertools.count()), policy="auto", overlap=False)

    def devices_after(count):
        assert len([*itertools.islice(results, count)]) == count
        return {*program.mapping.values()}

    assert devices_after(12) == {"cpu:scalar"}
    seconds["cpu:scalar"] = 10e-3
    assert devices_after(12) == devices_after(50) == {"cpu"}
    seconds["cpu:scalar"], clock[0] = 1e-3, 100.0
    assert devices_after(12) == {"cpu:scalar"}
