import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import bayes_lds as bl
from bayes_lds._numerics.parallel import map_chunks, progress_listener, single_threaded_blas


def fill(seed):
    model = bl.LocalLevel(q=0.1, r=0.2)
    data = bl.simulate(model, 20_000, missing_rate=0.2, seed=seed)["data"]
    return bl.impute(data, model)["imputed"]["estimate"].values


def test_chunks_cover_the_rows_in_order_and_report_progress():
    heard = []
    token = progress_listener.set(lambda *news: heard.append(news))
    chunks = map_chunks(lambda rows: np.arange(1001)[rows], 1001, 5000, "Counting")
    progress_listener.reset(token)
    np.testing.assert_array_equal(np.concatenate(chunks), np.arange(1001))
    assert heard[-1] == ("Counting", len(chunks), len(chunks))


def test_an_error_in_any_chunk_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_chunks(lambda rows: 1 / (rows.stop - 1000), 1000, 5000)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_callers_may_use_threads_and_fork():
    expected = [fill(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(fill, range(3))), expected)
    child = multiprocessing.get_context("fork").Process(target=fill, args=(0,))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_overlapping_calls_give_blas_its_threads_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def hold(entered, leave):
        with single_threaded_blas:
            entered.set()
            leave.wait(10)

    first_in, first_out, second_in, second_out = (threading.Event() for _ in range(4))
    before = threads()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(hold, first_in, first_out)
        first_in.wait(10)
        second = pool.submit(hold, second_in, second_out)
        second_in.wait(10)
        first_out.set()
        first.result()
        during = threads()
        second_out.set()
        second.result()
        assert (during, threads()) == ({1}, before)
