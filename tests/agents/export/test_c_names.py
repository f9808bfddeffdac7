"""A name with which C would not compile is refused."""

import pytest

from tests.agents.export.helpers import assert_refused


@pytest.mark.parametrize(
    "name", ["", "2nd", "swing-up", "a b", "é", "a\n", "_Bool", "int", "new", "main", "sinf", None]
)
def test_a_name_must_be_a_free_identifier(name):
    assert_refused(None, "name", name=name)
