"""Teaches a coder: to reconstruct what it reads, and to predict the return from its code."""

from typing import Any, NamedTuple, cast

import numpy as np
import torch as th

from agents.encoded.coder import Coder, two_layers
from agents.encoded.readers import ImageReader

TRACE_DECAY = 0.9  # lambda
NOISE_FLOOR = 1e-3  # a direction of the code with less variance than this is not magnified in full


class Step(NamedTuple):
    """Of every env."""

    inputs: th.Tensor  # as the reader gave them, before the step
    next_codes: np.ndarray  # of the last observation, where an episode ended
    rewards: np.ndarray
    dones: np.ndarray
    terminated: np.ndarray


def _deviations(variances: th.Tensor) -> th.Tensor:
    """What never varies is left at its size."""
    return th.where(variances > 1e-12, variances.sqrt(), 1.0)


class Trainer(th.nn.Module):
    """The decoder and the value head, which only training needs."""

    return_mean: th.Tensor
    return_scale: th.Tensor

    def __init__(self, coder: Coder, latent_dim: int, hidden_units: int) -> None:
        super().__init__()
        self.coder = coder
        self.decoder = two_layers(latent_dim, hidden_units, coder.reader.size)
        self.head = two_layers(coder.size, hidden_units, 1)
        self.register_buffer("return_mean", th.tensor(0.0))
        self.register_buffer("return_scale", th.tensor(0.0))
        self.optimizer = th.optim.Adam(self.parameters(), fused=True, betas=(0.9, 0.99))

    @th.no_grad()
    def lambda_returns(self, steps: list[Step], gamma: float) -> np.ndarray:
        """A row for each step, with the head's own values for what follows."""
        codes = th.from_numpy(np.stack([step.next_codes for step in steps]))
        values = (self.return_mean + self.return_scale * self.head(codes)[..., 0]).numpy()
        returns, later = np.empty_like(values), values[-1]
        for now in reversed(range(len(steps))):
            step = steps[now]
            ahead = values[now] + TRACE_DECAY * ~step.dones * (later - values[now])
            returns[now] = later = step.rewards + gamma * ~step.terminated * ahead
        return returns

    @th.no_grad()
    def reconstruct(self, inputs: th.Tensor) -> th.Tensor:
        return self.coder.input_mean + self.coder.input_scale * self.decoder(self.coder.latents(inputs))

    def reconstruction_errors(self, inputs: th.Tensor) -> np.ndarray:
        misses = (self.reconstruct(inputs) - inputs) / self.coder.input_scale
        return misses.square().mean(dim=(1, 2)).numpy()

    def fit_scales(self, inputs: th.Tensor, returns: th.Tensor, share: float) -> None:
        """Move the means and deviations by `share` towards those of a sample."""
        coder, rows = self.coder, inputs.flatten(0, 1)
        mean = rows.mean(0)
        variances = (rows - mean).square().mean(0)
        if isinstance(coder.reader, ImageReader):  # a cell that is rarely lit must not count for more
            variances = variances.mean()
        coder.input_mean.lerp_(mean, share)
        coder.input_scale.lerp_(_deviations(variances), share)
        self.return_mean.copy_(returns.mean())
        self.return_scale.copy_(returns.std(correction=0) + 1e-8)

    def train_pass(
        self,
        inputs: th.Tensor,
        returns: th.Tensor | None,
        learning_rate: float,
        batch_size: int,
        reconstruction_weight: float,
    ) -> float:
        """One pass of Adam over `inputs`, in their order. Returns their mean reconstruction error."""
        self.optimizer.param_groups[0]["lr"], total = learning_rate, 0.0
        standardised = self.coder.standardised(inputs)
        targets = None if returns is None else (returns - self.return_mean) / self.return_scale
        for start in range(0, len(inputs), batch_size):
            batch = slice(start, start + batch_size)
            latents = self.coder.encoder(standardised[batch])
            loss = error = th.nn.functional.mse_loss(self.decoder(latents[:, -1]), standardised[batch, -1])
            if targets is not None:
                values = self.head(self.coder.code(latents))[:, 0]
                loss = reconstruction_weight * error + th.nn.functional.mse_loss(values, targets[batch])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            total += error.item() * len(latents)
        return total / len(inputs)

    @th.no_grad()
    def fit_principal_components(self, inputs: th.Tensor) -> None:
        """The control: make the latents the leading principal components."""
        first, _, second, third, _, fourth = layers = cast(Any, [*self.coder.encoder, *self.decoder])
        rows = self.coder.standardised(inputs).flatten(0, 1)
        axes = th.linalg.eigh(rows.T @ rows).eigenvectors.flip(1).T[: second.out_features]
        count, linear = len(axes), 1e-3  # this small, the hidden layers do not bend
        axes *= th.where((axes * first.weight[:count]).sum(1, keepdim=True) < 0, -1, 1)  # last time's signs
        for layer in layers:
            for weights in layer.parameters():
                weights.zero_()
        first.weight[:count], second.weight[:count, :count] = linear * axes, th.eye(count) / linear
        third.weight[:count, :count], fourth.weight[:, :count] = linear * th.eye(count), axes.T / linear

    @th.no_grad()
    def whiten(self, inputs: th.Tensor, earlier_codes: th.Tensor) -> None:
        """Give the code unit variance in every direction, turned as near to the earlier one as can be."""
        coder = self.coder
        joined = coder.joined(coder.latents(inputs)).double()
        mean, scale = joined.mean(0), _deviations(joined.var(0, correction=0))
        scaled = (joined - mean) / scale
        variances, axes = th.linalg.eigh(scaled.T @ scaled / len(scaled))
        whitening = axes / (variances + NOISE_FLOOR).sqrt()
        left, _, right = th.linalg.svd((scaled @ whitening).T @ earlier_codes.double())  # Procrustes
        coder.code_mean.copy_(mean)
        coder.whitening.copy_(whitening @ left @ right / scale[:, None])
