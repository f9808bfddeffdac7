import numpy as np
import pytest
import torch as th

from agents.encoded.trainer import TRACE_DECAY, RecordedStep
from tests.agents.encoded.helpers import build


def test_lambda_returns_stop_at_an_episodes_end():
    trainer = build().trainer
    trainer.return_mean.fill_(10.0)  # an untrained head has no scale, so every value is this
    ends = [(False, False), (True, False), (True, True), (False, False)]
    steps = [
        RecordedStep(
            th.zeros(1), np.zeros((1, 3), np.float32), np.ones(1), np.array([done]), np.array([terminated])
        )
        for done, terminated in ends
    ]
    first = 1 + 0.5 * ((1 - TRACE_DECAY) * 10 + TRACE_DECAY * 6)
    assert trainer.lambda_returns(steps, 0.5).ravel() == pytest.approx([first, 6, 1, 6])
