"""Tasks on threads: their order, their errors, and what is left when a call ends."""

import multiprocessing
import threading
import weakref

import numpy as np
import pytest

from gpuforest.runtime.threads import map_in_threads, spans, stream_from_threads


def streamed(work, items, n_threads):
    results = []
    stream_from_threads(work, items, n_threads, results.append)
    return results


both_ways = pytest.mark.parametrize("run", [map_in_threads, streamed])


def meet(run, n_threads):
    """Return the threads of a call that ends only if so many work at once."""
    barrier = threading.Barrier(n_threads, timeout=30)

    def work(_):
        barrier.wait()
        return threading.current_thread()

    return set(run(work, range(n_threads), n_threads))


@both_ways
@pytest.mark.parametrize("n_items", [0, 1, 2, 50])
def test_results_come_in_item_order_also_from_nested_calls(run, n_items):
    found = run(lambda n: sum(run(abs, range(n), 2)), range(n_items), 3)
    assert found == [n * (n - 1) // 2 for n in range(n_items)]


@both_ways
def test_a_second_call_starts_no_thread(run):
    meet(run, 3)
    alive = set(threading.enumerate())
    assert meet(run, 3) <= alive


@both_ways
@pytest.mark.parametrize("error", [IndexError, KeyboardInterrupt])
def test_an_error_drops_the_later_items_and_waits_for_the_running_ones(run, error):
    started, ended, barrier = [], [], threading.Barrier(2, timeout=30)

    def work(item):
        started.append(item)
        if item < 2:
            barrier.wait()
        if item == 0:
            raise error
        threading.Event().wait(0.02)
        ended.append(item)

    with pytest.raises(error):
        run(work, range(1000), 2)
    assert sorted(started) == [0, *sorted(ended)]
    assert 2 <= len(started) < 1000


@both_ways
def test_idle_threads_hold_nothing_of_the_last_call(run):
    array, freed = np.zeros(4), threading.Event()
    weakref.finalize(array, freed.set)
    assert run(array.item, range(4), 2) == [0] * 4
    del array
    assert freed.wait(timeout=30)


@both_ways
@pytest.mark.posix
def test_a_fork_leaves_both_sides_with_working_threads(run):
    others = meet(run, 3) - {threading.current_thread()}
    child = multiprocessing.get_context("fork").Process(target=meet, args=(run, 3), daemon=True)
    child.start()
    child.join(timeout=60)
    assert child.exitcode == 0
    assert not any(thread.is_alive() for thread in others)
    assert len(meet(run, 3)) == 3


def test_spans_hold_at_least_one_item():
    assert spans(2, 0) == [slice(0, 1), slice(1, 2)]
