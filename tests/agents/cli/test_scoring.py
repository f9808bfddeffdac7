from agents import evaluate
from tests.agents.helpers import SHORT, command, trained
from tests.helpers import CART_POLE


def test_set_and_grid_score_the_changed_plants(capsys):
    agent = trained()
    assert command("evaluate", "run", "--set", "env_kwargs.gravity=3", "--episodes", 3) == 0
    assert capsys.readouterr().out == f"{evaluate(agent, CART_POLE, 3, gravity=3, **SHORT)}\n"
    grid = [
        "--grid",
        "starts=hanging,anywhere",
        "--grid",
        "action_delay=0,50",
        "--grid",
        "observation_noise=0.1",
    ]
    assert command("evaluate", "run", *grid, "--set", "max_episode_steps=1000", "--episodes", 3) == 0
    header, *rows = (line.split(maxsplit=7) for line in capsys.readouterr().out.splitlines())
    assert header[:4] == ["starts", "action_delay", "observation_noise", "return"]
    assert [row[:2] for row in rows] == [[a, b] for a in ("hanging", "anywhere") for b in ("0", "50")]
    for starts, delay, _, mean, _, count, share, verdict in rows:
        options = {"starts": starts, "action_delay": int(delay), "observation_noise": 0.1}
        result = evaluate(agent, CART_POLE, 3, max_episode_steps=1000, **options)
        assert (mean, count) == (f"{result.mean_return:.1f}", "3")
        assert (share, verdict) == (("0%", "not solved") if starts == "hanging" else ("-", "no verdict"))


def test_a_plant_that_diverges_costs_only_its_own_row(capsys):
    trained()
    assert command("evaluate", "run", "--set", "substeps=1", "--grid", "damping=1e9,0") == 0
    _, first, second = capsys.readouterr().out.splitlines()
    assert first.endswith("diverged") and second.endswith("no verdict")
