import dataclasses
from pathlib import Path

from agents import RECIPES
from agents.studies.overlays import save_overlays
from tests.agents.studies.helpers import run
from tests.helpers import CART_DOUBLE, CART_POLE


def test_an_overlay_has_a_panel_an_env_and_the_tables_interval(drawn):
    ten = [run([0, 10 * seed], solved_from=200) for seed in range(1, 11)]
    lost = [dataclasses.replace(run([]), error="it diverged")]
    records = {f"a on {CART_POLE}": ten, f"b on {CART_POLE}": lost, f"a on {CART_DOUBLE}": [run([3])]}
    recipes = {label: RECIPES["ppo"].replace(env_id=label[5:]) for label in records}
    save_overlays(Path(), records, recipes)
    for figure, end in zip(drawn, (2000, 2, 200), strict=True):
        pole, double = figure.axes
        median, star, level = pole.lines
        assert median.get_xydata()[-1].tolist() == star.get_xydata()[0].tolist() == [end, 55]
        corners = pole.collections[0].get_paths()[0].vertices
        assert set(corners[corners[:, 0] == end, 1]) == {20, 90}
        assert level.get_ydata()[0] == -150 and len(double.lines) == 1
        assert double.lines[0].get_color() == median.get_color() and "diverged" in pole.get_title()
        assert [text.get_text() for text in figure.legends[0].texts][:2] == ["a", "b"]


def test_labels_are_shown_as_they_are_and_a_changed_env_is_named(drawn):
    labels = ["_hidden", "$\\nonsense$", '"solved" level']
    recipes = {
        label: RECIPES["ppo"].replace(env_id=CART_POLE, env_kwargs={"pole_mass": 0.2, "max_force": force})
        for label, force in zip(labels, (5, 6, 7), strict=True)
    }
    save_overlays(Path(), {label: [run([1, 2])] for label in labels}, recipes)
    figure, _, _ = drawn
    assert [text.get_text() for text in figure.legends[0].texts] == labels
    assert not any(text.get_parse_math() for text in figure.legends[0].texts)
    title = " ".join(figure.axes[0].get_title().split())
    assert title == f"{CART_POLE} with pole_mass=0.2; the variants differ in max_force"
