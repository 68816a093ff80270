import pytest

import cigopt as cg
from cigopt.solvers.conic import backends
from tests.support import CONIC, SAXONY

LINEAR = cg.MaxVariance(SAXONY).subject_to(lambda v: v.pi[-1] <= 0.01)
CURVED = cg.EmpiricalLikelihood(SAXONY, 6.2)


def test_a_row_for_each_problem_and_solver_ranked_by_correctness_then_time():
    rows = cg.compare({"linear": LINEAR, "curved": CURVED}, [*CONIC, "HIGHS"])
    assert len(rows) == 2 * (len(CONIC) + 1)
    linear, curved = (rows[rows.problem == name] for name in ("linear", "curved"))
    assert linear.certified.all()
    assert linear.total_time.is_monotonic_increasing
    assert linear["rank"].tolist() == list(range(1, len(CONIC) + 2))
    assert linear.objective.tolist() == pytest.approx([LINEAR.solve().value] * len(linear))
    assert (linear[["compile_time", "solve_time"]] > 0).all(axis=None)
    assert curved.iloc[-1][["solver", "status", "certified"]].tolist() == [
        "HIGHS",
        "unsupported",
        False,
    ]
    assert (curved.iterations[:-1] > 0).all()


def test_a_crash_is_a_row(monkeypatch):
    def crash(*_):
        raise MemoryError("no room")

    monkeypatch.setattr(backends, "_run_restated", crash)
    rows = cg.compare(LINEAR, ["SCS", "CLARABEL"])
    assert rows.solver.tolist() == ["CLARABEL", "SCS"]
    assert rows.status.tolist() == ["optimal", "error"]
    assert "no room" in rows.message[1]


def test_a_time_out_an_empty_set_and_a_bad_constraint_are_rows():
    assert cg.compare(LINEAR, "SCS", time_limit=1e-9).status.tolist() == ["time_limit"]
    problems = [LINEAR.subject_to(lambda v: v.pi[-1] >= 0.5), LINEAR.subject_to(lambda v: v.nope)]
    assert cg.compare(problems, "default").status.tolist() == ["infeasible", "error"]


def test_a_claim_that_the_certificate_rejects_keeps_its_figures():
    row = cg.compare(CURVED, "CLARABEL", tolerance=1e-30).iloc[0]
    assert not row.certified
    assert row.objective == pytest.approx(CURVED.solve().value)
    assert "rejected" in row.message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "problems is empty"),
        ((LINEAR.solve(),), "problems must be unsolved"),
        ((LINEAR, ["nope"]), "solvers must be one of"),
        ((LINEAR, []), "solvers is empty"),
        ((LINEAR, None, -1), "tolerance must be positive"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(cg.InputError, match=cause):
        cg.compare(*arguments)


def test_a_row_records_what_is_needed_to_repeat_it():
    import clarabel

    table = cg.compare(cg.MaxVariance([0, 1, 3]), ["CLARABEL", "DIRECT"], 1e-5).set_index("solver")
    assert table.version.to_dict() == {"CLARABEL": clarabel.__version__, "DIRECT": cg.__version__}
    assert (table.tolerance == 1e-5).all()
