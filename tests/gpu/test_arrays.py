"""Arrays of any layout, in the host's memory or the device's."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import Array, to_device, zeros

import lamina
from lamina.runtime.opencl import devices, queues

pytestmark = pytest.mark.opencl

TEXT = """
pipeline flip(img: T[H, W], k: i32 = 1) -> (out: i32[H, W], total: i64) {
  table: i32[W]
  table[x] = k
  table[x] = table[x - 1] + k for x in range(1, W)
  out[y, x] = img[H - 1 - y, W - 1 - x] + table[x]
  total = sum(img[y, 0] for y in range(H) if W > 0)
}
"""


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 1000, shape, np.int32)


def expected(img, k=1):
    return img[::-1, ::-1] + k * np.arange(1, img.shape[1] + 1)


@pytest.fixture(scope="module")
def flip():
    return lamina.compile(TEXT, target="opencl")


@pytest.fixture(params=["shared memory", "its own memory"])
def either_memory(request, monkeypatch):
    monkeypatch.setattr(devices.chosen("opencl"), "shares_memory", request.param == "shared memory")


VIEWS = {
    "whole": lambda a: a,
    "crop": lambda a: a[2:-1, 3:-2],
    "left": lambda a: a[:, :4],
    "rows": lambda a: a[2:],
    "upside down": lambda a: a[::-1],
    "columns": lambda a: a[:, ::2],
    "transposed": lambda a: a.T,
    "no rows": lambda a: a[:0],
    "no columns": lambda a: a[:, :0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_in_and_out(flip, either_memory, view):
    img, whole, wanted = view(noise(9, 40)), noise(9, 40) + 1, noise(9, 40) + 1
    view(wanted)[...] = expected(img, 3)
    out, total = flip(img, 3, out=(view(whole), np.zeros((), np.int64)))
    np.testing.assert_array_equal(whole, wanted)
    np.testing.assert_array_equal(flip(img, 3)[0], out)
    assert total == img[:, :1].sum()


def test_awkward_inputs(flip, either_memory):
    img = noise(5, 7)
    unaligned = np.frombuffer(b"\0" + img.tobytes(), np.int32, offset=1).reshape(5, 7)
    for given in (unaligned, img.astype(">i4"), np.broadcast_to(img[0], (5, 7))):
        np.testing.assert_array_equal(flip(given)[0], expected(given))


def test_an_output_may_overlap_an_input(flip, either_memory):
    whole = noise(70, 40)
    wanted = expected(whole[1:])
    flip(whole[1:], out=(whole[:-1], np.zeros((), np.int64)))
    np.testing.assert_array_equal(whole[:-1], wanted)


def test_shared_memory_is_not_copied(flip):
    pool = queues.queue_on(devices.chosen("opencl")).pool
    pool.free_held()
    before, img = pool.managed_bytes, noise(500, 100)
    flip(img[:, 1:])
    assert pool.managed_bytes - before < img.nbytes // 10


@pytest.fixture(scope="module", params=["Lamina's queue", "another queue", "another context"])
def queue(request):
    own = lamina.opencl_queue()
    if request.param == "Lamina's queue":
        return own
    return cl.CommandQueue(own.context if request.param == "another queue" else cl.Context([own.device]))


def test_results_stay_on_the_device(flip, queue):
    img = noise(30, 50)
    once, total = flip(to_device(queue, img))
    twice, _ = flip(once, 2)
    assert isinstance(twice, Array) and twice.queue == queue and total == img[:, 0].sum()
    np.testing.assert_array_equal(twice.get(), expected(expected(img), 2))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_on_the_device(flip, view):
    queue, img, wanted = lamina.opencl_queue(), noise(9, 40), np.zeros((9, 40), np.int32)
    view(wanted)[...] = expected(view(img))
    whole = zeros(queue, (9, 40), np.int32)
    flip(view(to_device(queue, img)), out=(view(whole), np.zeros((), np.int64)))
    np.testing.assert_array_equal(whole.get(), wanted)


def test_in_place_on_the_device_and_mixed_with_numpy(flip, queue):
    there, total = to_device(queue, img := noise(30, 50)), zeros(queue, (), np.int64)
    assert flip(there, out=(there, total))[0] is there
    flip(there, out=(here := np.zeros_like(img), total))
    np.testing.assert_array_equal(here, expected(expected(img)))
    assert total.get() == expected(img)[:, 0].sum()


def test_a_call_waits_for_the_queue_of_its_arrays(queue):
    program = lamina.compile("pipeline p(a: i32[N]) -> (b: i32[N]) { b[i] = a[i] + 1 }", target="opencl")
    a, gate = zeros(queue, 1000, np.int32), cl.UserEvent(queue.context)
    cl.enqueue_fill_buffer(queue, a.data, np.int32(5), 0, a.nbytes, [gate])
    b = program(a)
    cl.enqueue_fill_buffer(queue, a.data, np.int32(9), 0, a.nbytes)
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert set(b.get()) == {6}


def test_arrays_of_two_contexts_are_refused(flip):
    own = lamina.opencl_queue()
    out = zeros(cl.CommandQueue(cl.Context([own.device])), (2, 2), np.int32)
    with pytest.raises(lamina.Error, match="different OpenCL contexts"):
        flip(to_device(own, noise(2, 2)), out=(out, np.zeros((), np.int64)))


def test_many_threads_at_once(flip):
    def work(k):
        img = noise(10 + k, 33 + k)
        return all(np.array_equal(flip(img, k)[0], expected(img, k)) for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(12)))


def test_the_pool_is_reused_and_bounded(flip, monkeypatch):
    gc.collect()
    pool = queues.queue_on(devices.chosen("opencl")).pool
    flip(img := noise(1, 5000))
    active, managed = pool.active_bytes, pool.managed_bytes
    flip(img)
    assert (pool.active_bytes, pool.managed_bytes) == (active, managed) and managed > active
    monkeypatch.setattr(queues, "_MAX_IDLE_BYTES", 50_000)
    for width in range(5000, 6000, 100):
        flip(noise(1, width))
        assert pool.managed_bytes - active <= 50_000
