import pytest

from agents.studies.published import paper1
from agents.studies.published.paper1 import AB, ABC, NONE, PLAIN, A
from tests.agents.studies.helpers import NO, PARTLY, YES, diverged, record


def curve(end, best=None, fall=0):
    """It falls by `fall` to its end, and has one episode at `best`, for which the next makes up."""
    spike = 0 if best is None else best - end
    return record([end + spike, end - spike, *[end + fall] * 198, *[end] * 100])


PAPER_1 = {
    PLAIN: [curve(-150)] * 5,
    NONE: [curve(-980)] * 5,
    A: [curve(-700, fall=200)] * 5,
    AB: [curve(-600, fall=50)] * 5,
    ABC: [curve(-600, best=-200, fall=200)] * 5,
}


SWINGS_UP_ONCE = [curve(-600, best=-200)] + [curve(-600)] * 4


def test_paper_1_as_it_was_published_is_reproduced():
    assert [claim.verdict for claim in paper1.judge(PAPER_1)] == [YES] * 7


@pytest.mark.parametrize(
    ("claim", "label", "runs", "verdict"),
    [
        (0, PLAIN, [curve(-180)] * 5, NO),
        (0, PLAIN, [diverged(curve(-150))] * 3 + [curve(-150)] * 2, NO),
        (0, PLAIN, [record()] * 5, NO),
        (1, NONE, [curve(-800)] * 5, NO),
        (1, NONE, [record()] * 5, NO),
        (2, A, [curve(-700)] * 5, PARTLY),
        (2, A, [curve(-990, fall=200)] * 5, PARTLY),
        (2, A, [curve(-980)] * 5, NO),
        (3, AB, [curve(-800)] * 5, PARTLY),
        (3, AB, [curve(-600, best=-200)] * 5, PARTLY),
        (3, AB, [curve(-200)] * 5, NO),
        (3, AB, SWINGS_UP_ONCE, YES),  # one rule for both: this variant does not swing up
        (4, ABC, SWINGS_UP_ONCE, NO),
        (4, ABC, [curve(-150)] * 5, PARTLY),
        (4, ABC, [diverged(curve(-600, best=-200))] * 5, NO),
        (5, ABC, [curve(-600, best=-200)] * 5, PARTLY),
        (5, ABC, [curve(-900, fall=200)] * 5, PARTLY),
        (5, ABC, [curve(-600)] * 5, NO),
        (6, ABC, [curve(-150)] * 5, NO),
    ],
)
def test_a_claim_of_paper_1(claim, label, runs, verdict):
    assert paper1.judge(PAPER_1 | {label: runs})[claim].verdict == verdict
