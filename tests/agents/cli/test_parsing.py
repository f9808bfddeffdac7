import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.cli.parsing import parse_grid, parse_settings
from tests.helpers import assert_same


def test_settings_read_as_people_type_them():
    typed = ["a = 1e6", "b=1e-3", "c=true", "d=None", "e=[5, 5]", "f=pca", "g=a=b", "h=2.0"]
    assert_same(
        parse_settings(typed),
        {"a": 10**6, "b": 0.001, "c": True, "d": None, "e": [5, 5], "f": "pca", "g": "a=b", "h": 2.0},
    )
    assert parse_grid(["a=1, 2,", "b=[1,2],[3,4]", "c=pca,false"]) == {
        "a": [1, 2],
        "b": [[1, 2], [3, 4]],
        "c": ["pca", False],
    }


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        (["a=auto,[5,5,10,5]"], ["auto", [5, 5, 10, 5]]),
        (["a=0.9", "a=0.99,1"], [0.9, 0.99, 1]),
        (["a=[1e2,true],none,(1,2),1e3,inf"], [[100, True], None, (1, 2), 1000, np.inf]),
        (["a={net_arch:[8,8],fn:torch.nn:Tanh},{}"], [{"net_arch": [8, 8], "fn": "torch.nn:Tanh"}, {}]),
        (["a='x,]',y"], ["x,]", "y"]),
    ],
)
def test_a_grid_may_mix_words_and_brackets(typed, values):
    assert repr(parse_grid(typed)) == repr({"a": values})


LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text("ab,:[]{'\"\\ ="),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text("a:,"), inner),
    max_leaves=8,
)


@given(st.lists(LITERALS, min_size=1, max_size=3))
def test_any_python_literal_reads_as_itself(values):
    assert parse_grid([f"a={','.join(map(repr, values))}"]) == {"a": values}
    assert parse_settings([f"a={values[0]!r}"]) == {"a": values[0]}
