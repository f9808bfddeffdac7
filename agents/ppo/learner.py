"""Runs the kernels for one policy, on as many threads as torch is set to use."""

import math
from collections.abc import Callable

import numpy as np
import torch as th

from agents.common.threads import torch_on_one_thread
from agents.ppo import objective, optimizer
from agents.ppo.network import TILE, make_network, make_tile, refresh, torch_views
from agents.ppo.objective import Loss, Samples
from agents.ppo.policy import FastPolicy
from agents.swing_up.features import SwingUpFeatures
from pendulum_envs.compiled import aligned_zeros, run_in_parts

# A minibatch is summed in parts that depend on its size alone, so any number of threads gives the same bits.
PART_SIZE, MOST_PARTS = 1024, 8
WORK_PER_THREAD = 10_000_000  # multiplications; fewer are done before a thread has woken


class Learner:
    """Works on a copy of the policy's weights: `read_policy` renews it, and `write_policy` hands it back."""

    def __init__(self, policy: FastPolicy, bfloat16: bool) -> None:
        policy.check_is_plain()
        self.policy, towers = policy, policy.linears()
        self.linears = [linear for tower in towers for linear in tower]
        self.network = make_network(towers, np.uint16 if bfloat16 else np.float32)
        self.threads = min(th.get_num_threads(), MOST_PARTS)
        self._tiles = [make_tile(self.network) for _ in range(self.threads)]
        self._scratches = [optimizer.make_scratch(self.network) for _ in range(self.threads)]
        self._gradients = aligned_zeros((MOST_PARTS, len(self.network.parameters)), np.float32)
        self._input_width = int(self.network.layers[0]["inputs"])

    def read_policy(self) -> None:
        for parameter, own in torch_views(self.network, self.linears, self.network.parameters):
            own[:] = parameter.detach().numpy()
        self._scaling = self.policy.scaling().numpy()
        for index in range(len(self.linears)):
            refresh(self.network, index)

    def write_policy(self) -> None:
        for parameter, own in torch_views(self.network, self.linears, self.network.parameters):
            parameter.detach().numpy()[:] = own

    def blank_samples(self, count: int) -> Samples:
        inputs = aligned_zeros((count, self._input_width), self.network.rounded.dtype)
        actions = np.zeros((count, self.policy.action_size), np.float32)
        return Samples(inputs, actions, *np.zeros((4, count), np.float32))

    def act(self, observations: np.ndarray, samples: Samples, loss: Loss, offset: int = 0) -> None:
        """Fill a sample for each observation from `offset` on, where the actions hold noise."""
        count, inputs = len(observations), self._features(observations)
        tiles = math.ceil(count / TILE)

        def work(thread: int, threads: int) -> None:
            first, last = (min(tiles * part // threads * TILE, count) for part in (thread, thread + 1))
            objective.act(
                self.network, self._tiles[thread], inputs, self._scaling, samples, loss, offset, first, last
            )

        self._share(work, tiles, count * len(self.network.parameters))

    def _features(self, observations: np.ndarray) -> np.ndarray:
        """With a row for each feature."""
        extractor = self.policy.features_extractor
        if type(extractor) is SwingUpFeatures:
            features = extractor.compute(np, observations)
        else:
            with torch_on_one_thread():
                features = self.policy.extract_features(th.from_numpy(observations), extractor).numpy()
        if features.shape != (len(observations), extractor.features_dim):
            raise ValueError(
                f"features_dim is {extractor.features_dim}, but the extractor gives {features.shape[1:]}"
            )
        return np.ascontiguousarray(features.T, np.float32)

    def values(self, observations: np.ndarray, loss: Loss) -> np.ndarray:
        samples = self.blank_samples(len(observations))
        self.act(observations, samples, loss)
        return samples.values

    def gradient(
        self, samples: Samples, loss: Loss, batch: np.ndarray, max_norm: float
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """For one minibatch: the clipped gradient, its length before that, and the means of `STATISTICS`."""
        size = len(batch)
        parts = min(math.ceil(size / PART_SIZE), MOST_PARTS)
        units = objective.advantage_units(samples.advantages, batch, loss.normalize_advantage)
        gradients = self._gradients[:parts]
        sums = np.zeros((parts, 16))  # wide, so that no two threads write to one cache line

        def work(thread: int, threads: int) -> None:
            first, last = (parts * share // threads for share in (thread, thread + 1))
            objective.sum_parts(
                self.network, self._tiles[thread], samples, loss, units, batch, gradients, sums, first, last
            )

        self._share(work, parts, 3 * size * len(self.network.parameters))
        length = optimizer.average_and_clip(gradients, size, max_norm)
        return gradients[0], length, sums.sum(axis=0)[: len(objective.STATISTICS)] / size

    def step(self, gradient: np.ndarray, moments: np.ndarray, rate: float, count: int, muon: bool) -> None:
        def work(thread: int, threads: int) -> None:
            scratch = self._scratches[thread]
            optimizer.step_layers(
                self.network, gradient, moments, rate, count, muon, scratch, thread, threads
            )

        widest = self.network.layers["outputs"].max()
        self._share(work, len(self.linears), muon * 3 * optimizer.ITERATIONS * widest * len(gradient))

    def _share(self, work: Callable[[int, int], None], pieces: int, multiplications: int) -> None:
        threads = max(1, min(self.threads, pieces, multiplications // WORK_PER_THREAD))
        run_in_parts(lambda thread, _: work(thread, threads), threads, threads)
