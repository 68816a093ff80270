import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

import cigopt as cg
from cigopt.solvers import table
from cigopt.solvers.conic import backends
from cigopt.solvers.records import OutOfTime
from tests.support import CONIC, ROOT

LARGE = cg.EmpiricalLikelihood(np.random.default_rng(0).normal(size=8_000), 0.01)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_returns_while_a_long_solve_is_still_running(monkeypatch):
    release, finished = threading.Event(), threading.Event()

    def endless(*_):
        assert threading.current_thread() is not threading.main_thread()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(30)
        finished.set()

    monkeypatch.setattr(CLARABEL, "solve_via_data", endless)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            cg.compare(LARGE, "CLARABEL")
        assert not finished.is_set()
    finally:
        release.set()
        signal.signal(signal.SIGINT, previous)


def test_a_solver_that_swallows_ctrl_c_does_not_count_as_a_failure(monkeypatch):
    monkeypatch.setitem(table._TABLE, "SCS", table.Solver("SCS", was_interrupted=lambda raw: True))
    with pytest.raises(KeyboardInterrupt):
        cg.MaxVariance([0, 1, 3]).solve("SCS")


def test_a_solver_with_no_clock_is_given_the_iterations_that_fit():
    asked = []

    def solve(max_iters=300):
        asked.append(max_iters)
        return {"info": {"iter": min(max_iters, 50), "timing": {"tsetup": 0, "tsolve": 3000}}}

    with pytest.raises(OutOfTime):
        backends._within(20_500, solve)
    assert asked == [2, 20]
    assert backends._within(100_500, solve)["info"]["iter"] == 50


@pytest.mark.skipif("ECOS" not in CONIC, reason="ECOS is not installed")
def test_an_ample_time_limit_does_not_change_the_answer():
    assert LARGE.solve("ECOS", time_limit=500).value == pytest.approx(LARGE.solve().value, abs=1e-6)


def test_a_solver_that_ignores_its_time_limit_is_left_behind(monkeypatch):
    release, finished = threading.Event(), threading.Event()

    def endless(*_):
        release.wait(30)
        finished.set()

    monkeypatch.setattr(CLARABEL, "solve_via_data", endless)
    monkeypatch.setattr(backends, "GRACE", 0.0)
    with pytest.raises(cg.SolverFailure, match="Raise time_limit"):
        LARGE.solve("CLARABEL", time_limit=0.5)
    assert not finished.is_set()
    release.set()


OVERLAPPING = """
import signal, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import cigopt as cg

signal.signal(signal.SIGINT, signal.default_int_handler)
problem = cg.EmpiricalLikelihood(np.random.default_rng(0).normal(size=400), 0.01)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(problem.solve, sys.argv[1:] * 4))
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif("ECOS" not in CONIC, reason="ECOS is not installed")
def test_ctrl_c_works_after_solves_in_several_threads():
    command = [sys.executable, "-c", OVERLAPPING, "ECOS", "ECOS", "SCS"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.split() == ["interrupted"], run.stderr
