from pathlib import Path

from agents.runs.figures import panels


def test_a_pdf_embeds_truetype_and_a_long_title_stays_over_its_panel():
    title = "replay_buffer_class=TopEpisodesReplayBuffer, policy_kwargs.net_arch=[256, 256] (5 seeds)"
    with panels(Path("figure.png"), 1, 2, (3, 2.5)) as grid:
        for axes in grid.flat:
            axes.set_title(title)
    left, right = (axes.title.get_window_extent(dpi=150) for axes in grid.flat)
    assert 0 < left.x0 < left.x1 < right.x0 < right.x1 < 900
    assert "".join(grid[0, 0].get_title().split()) == "".join(title.split())
    pdf = Path("figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and Path("figure.png").exists()
