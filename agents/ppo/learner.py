"""Runs the kernels for one policy, on as many threads as torch is set to use.

The kernels check no index, so every size is checked here, before it reaches them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th

from agents.ppo import objective, optimizer
from agents.ppo.network import TILE, make_network, make_tile, refresh, torch_views
from agents.ppo.objective import Loss, Samples
from agents.ppo.policy import FastPolicy
from pendulum_envs.compiled import aligned_zeros, run_in_parts

# A minibatch is summed in parts that depend on its size alone, so any number of threads gives the same bits.
PART_SIZE = 1024
MOST_PARTS = 8
WORK_PER_THREAD = 10_000_000  # multiplications; fewer are done before a thread has woken
_SUMS_WIDTH = 16  # so wide that no two threads write to one cache line


def allowed_threads() -> int:
    return min(th.get_num_threads(), MOST_PARTS)


class Learner:
    """Works on a copy of the policy's weights: `read_policy` renews it, and `write_policy` hands it back."""

    def __init__(self, policy: FastPolicy, bfloat16: bool) -> None:
        policy.check_is_plain()
        self.policy = policy
        self.bfloat16 = bfloat16
        self.coding = policy.action_coding
        towers = policy.linears()
        self.linears = [linear for tower in towers for linear in tower]
        self.network = make_network(towers, np.uint16 if bfloat16 else np.float32)
        self.threads = allowed_threads()
        self._tiles = [make_tile(self.network) for _ in range(self.threads)]
        self._scratches = [optimizer.make_scratch(self.network) for _ in range(self.threads)]
        self._gradients = aligned_zeros((MOST_PARTS, len(self.network.parameters)), np.float32)
        self._n_features = self.linears[0].weight.shape[1]
        if self.coding.n_outputs + policy.share_trunk != len(towers[0][-1].weight):
            raise ValueError(f"the policy's last layer does not fit its actions, {self.coding.space}")

    def read_policy(self) -> None:
        self.policy.check_is_plain()
        self.linears = [linear for tower in self.policy.linears() for linear in tower]
        for parameter, place in torch_views(self.network, self.linears, self.network.parameters):
            place[:] = parameter.detach().numpy()
        self._scaling = self.policy.scaling().numpy()
        for index in range(len(self.linears)):
            refresh(self.network, index)

    def write_policy(self) -> None:
        for parameter, place in torch_views(self.network, self.linears, self.network.parameters):
            parameter.detach().numpy()[:] = place

    def blank_samples(self, count: int) -> Samples:
        input_width = int(self.network.layers[0]["inputs"])
        return Samples(
            inputs=aligned_zeros((count, input_width), self.network.rounded.dtype),
            actions=np.zeros((count, self.coding.size), np.float32),
            log_probs=np.zeros(count, np.float32),
            values=np.zeros(count, np.float32),
            advantages=np.zeros(count, np.float32),
            returns=np.zeros(count, np.float32),
        )

    def act(self, observations: Any, samples: Samples, loss: Loss, rows: slice) -> None:
        """Fill these rows of the samples, one for each observation. Their actions hold noise beforehand."""
        count = rows.stop - rows.start
        features = self.policy.features_as_array(observations)
        if features.shape != (count, self._n_features):
            raise ValueError(
                f"the policy was built for a features_dim of {self._n_features}, "
                f"but its extractor gives an array of shape {features.shape} for {count} observations"
            )
        if rows.stop > len(samples.values):
            raise ValueError(f"the rollout has room for {len(samples.values)} samples, not {rows.stop}")
        columns = np.ascontiguousarray(features.T, np.float32)
        tiles = math.ceil(count / TILE)

        def work(thread: int, threads: int) -> None:
            first = tiles * thread // threads * TILE
            last = min(tiles * (thread + 1) // threads * TILE, count)
            objective.act(
                self.network,
                self._tiles[thread],
                self.coding.choices,
                columns,
                self._scaling,
                samples,
                loss,
                rows.start,
                first,
                last,
            )

        self._share(work, tiles, count * len(self.network.parameters))

    def values(self, observations: Any, count: int, loss: Loss) -> np.ndarray:
        samples = self.blank_samples(count)
        self.act(observations, samples, loss, slice(0, count))
        return samples.values

    def gradient(
        self, samples: Samples, loss: Loss, batch: np.ndarray, max_norm: float
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """For one minibatch: the clipped gradient, its length before that, and the means of `STATISTICS`."""
        size = len(batch)
        parts = min(math.ceil(size / PART_SIZE), MOST_PARTS)
        units = objective.advantage_units(samples.advantages, batch, loss.normalize_advantage)
        gradients = self._gradients[:parts]
        sums = np.zeros((parts, _SUMS_WIDTH))

        def work(thread: int, threads: int) -> None:
            objective.sum_parts(
                self.network,
                self._tiles[thread],
                self.coding.choices,
                self.coding.half_ranges,
                samples,
                loss,
                units,
                batch,
                gradients,
                sums,
                parts * thread // threads,
                parts * (thread + 1) // threads,
            )

        self._share(work, parts, 3 * size * len(self.network.parameters))
        length = optimizer.average_and_clip(gradients, size, max_norm)
        means = sums.sum(axis=0)[: len(objective.STATISTICS)] / size
        return gradients[0], length, means

    def step(self, gradient: np.ndarray, moments: np.ndarray, rate: float, count: int, muon: bool) -> None:
        """The optimiser's step number `count`."""
        shape = (2, len(self.network.parameters))
        if moments.shape != shape or moments.dtype != np.float32 or not moments.flags.c_contiguous:
            raise ValueError(
                f"moments must be a contiguous float32 array of shape {shape} for this policy, "
                f"got {moments.dtype} of shape {moments.shape}"
            )

        def work(thread: int, threads: int) -> None:
            scratch = self._scratches[thread]
            optimizer.step_layers(
                self.network, gradient, moments, rate, count, muon, scratch, thread, threads
            )

        widest = self.network.layers["outputs"].max()
        multiplications = 3 * optimizer.ITERATIONS * widest * len(gradient) if muon else 0
        self._share(work, len(self.linears), multiplications)

    def _share(self, work: Callable[[int, int], None], pieces: int, multiplications: int) -> None:
        """Call `work(thread, threads)` on as many threads as the work is worth."""
        threads = max(1, min(self.threads, pieces, multiplications // WORK_PER_THREAD))
        run_in_parts(lambda thread, _: work(thread, threads), threads, threads)
