"""`make limits` covers docs/limits.md, and can tell a limit that is met from one that is not."""

import pytest

from tests.stress.limit_jobs import JOBS
from tests.stress.limits import PAGE, attempt, job_of, stated_limits

ROW = "Nodes, for other statistics"


def test_each_row_has_a_size_and_a_job_of_its_own():
    lines = PAGE.read_text("utf-8").splitlines()
    rows = [line for line in lines if line.startswith("| ") and "At most" not in line]
    assert len({job_of(row) for row in stated_limits()}) == len(rows) == len(JOBS)


@pytest.mark.parametrize(
    ("size", "over", "fault"),
    [(7, False, ""), (7, True, ""), (6, True, "not refused"), (8, False, "InputError")],
)
def test_a_size_that_the_library_does_not_keep_is_a_fault(size, over, fault):
    assert attempt(ROW, size, over).fault.partition(":")[0] == fault
