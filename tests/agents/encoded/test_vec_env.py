import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from tests.agents.encoded.helpers import build


def test_a_rollout_has_the_codes_of_one_encoder():
    class Check(BaseCallback):
        def _on_rollout_start(self):
            self.raw = [self.model._encoded_env.observations]

        def _on_step(self):
            self.raw.append(self.model._encoded_env.observations)
            return True

        def _on_rollout_end(self):
            codes = self.model.encode(np.concatenate(self.raw[:-1]))
            assert np.allclose(self.model.rollout_buffer.observations.reshape(codes.shape), codes, atol=1e-3)

    assert build().learn(300, Check()).encoder_updates > 2
