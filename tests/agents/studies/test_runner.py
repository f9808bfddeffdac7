from pathlib import Path

import pytest
from stable_baselines3.common.buffers import ReplayBuffer

from agents import RECIPES, TopEpisodesReplayBuffer
from agents.studies import grid
from agents.studies.jobs import Job
from agents.studies.runner import run_variants


def test_a_grid_over_the_buffers_class():
    variants = grid(
        "dqn", {"replay_buffer_class": [TopEpisodesReplayBuffer, "ReplayBuffer"], "buffer_size": [80]}
    )
    assert [type(recipe.build().replay_buffer) for recipe in variants.values()] == [
        TopEpisodesReplayBuffer,
        ReplayBuffer,
    ]


def test_a_damaged_record_says_so():
    Path(Job(RECIPES["ngnet"], 0).file_name).write_bytes(b"PK")
    with pytest.raises(ValueError, match="damaged"):
        run_variants({"a": RECIPES["ngnet"]}, [0], ".")
