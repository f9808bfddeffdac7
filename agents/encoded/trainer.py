"""Teaches an encoder to reconstruct its inputs, and to predict the return from its code."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import torch as th
from torch.nn.functional import mse_loss

from agents.encoded.encoder import ObservationEncoder, two_layers
from agents.encoded.readers import ImageReader

TRACE_DECAY = 0.9  # lambda
NOISE_FLOOR = 1e-3  # a direction of the code with less variance than this is not magnified in full
LINEAR_RANGE = 1e-3  # tanh is as good as linear for inputs that are scaled by this


class RecordedStep(NamedTuple):
    """One step of all envs, with a row for each."""

    inputs: th.Tensor  # as the reader gave them, before the step
    next_codes: np.ndarray  # where an episode ended, the code of its last observation
    rewards: np.ndarray
    dones: np.ndarray
    terminated: np.ndarray


def _deviations(variances: th.Tensor) -> th.Tensor:
    """Standard deviations to divide by: 1 for a value that never varies."""
    return th.where(variances > 1e-12, variances.sqrt(), 1.0)


class EncoderTrainer(th.nn.Module):
    """Holds what only training needs: the decoder, the value head and the optimiser.

    Its methods take `states` as a `StateBuffer` keeps them: a row for each, with the inputs of all frames.

    :param coder: the encoder to train
    :param latent_dim: the latents of one frame
    :param hidden_units: the width of the decoder and of the head
    """

    return_mean: th.Tensor
    return_scale: th.Tensor

    def __init__(self, coder: ObservationEncoder, latent_dim: int, hidden_units: int) -> None:
        super().__init__()
        self.coder = coder
        self.decoder = two_layers(latent_dim, hidden_units, coder.reader.size)
        self.head = two_layers(coder.size, hidden_units, 1)
        self.register_buffer("return_mean", th.tensor(0.0))
        self.register_buffer("return_scale", th.tensor(0.0))
        self.optimizer = th.optim.Adam(self.parameters(), fused=True, betas=(0.9, 0.99))

    def _inputs(self, states: np.ndarray) -> th.Tensor:
        return th.from_numpy(states).float().reshape(len(states), self.coder.reader.frames, -1)

    def codes(self, states: np.ndarray) -> np.ndarray:
        return self.coder.encode_inputs(self._inputs(states))

    @th.no_grad()
    def lambda_returns(self, steps: list[RecordedStep], gamma: float) -> np.ndarray:
        """A row for each step. The head gives the values of the states that follow."""
        next_codes = th.from_numpy(np.stack([step.next_codes for step in steps]))
        next_values = (self.return_mean + self.return_scale * self.head(next_codes)[..., 0]).numpy()
        returns = np.empty_like(next_values)
        next_return = next_values[-1]
        for t in reversed(range(len(steps))):
            step = steps[t]
            future = next_values[t] + TRACE_DECAY * ~step.dones * (next_return - next_values[t])
            next_return = step.rewards + gamma * ~step.terminated * future
            returns[t] = next_return
        return returns

    @th.no_grad()
    def reconstruct(self, inputs: th.Tensor) -> th.Tensor:
        """What the decoder makes of the reader's `inputs`, in their units."""
        return self.coder.input_mean + self.coder.input_scale * self.decoder(self.coder.latents(inputs))

    def reconstruction_errors(self, states: np.ndarray) -> np.ndarray:
        inputs = self._inputs(states)
        residuals = (self.reconstruct(inputs) - inputs) / self.coder.input_scale
        return residuals.square().mean(dim=(1, 2)).numpy()

    def fit_scales(self, states: np.ndarray, returns: np.ndarray, share: float) -> None:
        """Move the inputs' means and deviations by `share` towards a sample's, and take its returns'."""
        frames = self._inputs(states).flatten(0, 1)
        mean = frames.mean(0)
        variances = (frames - mean).square().mean(0)
        if isinstance(self.coder.reader, ImageReader):  # a cell that is rarely lit must not count for more
            variances = variances.mean()
        self.coder.input_mean.lerp_(mean, share)
        self.coder.input_scale.lerp_(_deviations(variances), share)
        targets = th.from_numpy(returns).float()
        self.return_mean.copy_(targets.mean())
        self.return_scale.copy_(targets.std(correction=0) + 1e-8)

    def train_pass(
        self,
        states: np.ndarray,
        learning_rate: float,
        batch_size: int,
        targets: np.ndarray | None,
        reconstruction_weight: float,
    ) -> float:
        """One pass of Adam over `states`, in their order. Returns their mean reconstruction error.

        `targets` are their returns, for the value head. Only the newest frame is reconstructed.
        """
        self.check_optimizer_fits()
        self.optimizer.param_groups[0]["lr"] = learning_rate
        inputs = self._inputs(states)
        newest_frames = self.coder.standardised(inputs[:, -1])
        returns = None
        if targets is not None:
            returns = (th.from_numpy(targets).float() - self.return_mean) / self.return_scale
        total_error = 0.0
        for start in range(0, len(inputs), batch_size):
            batch = slice(start, start + batch_size)
            hidden = self.coder.hidden(inputs[batch])
            newest_latents = self.coder.encoder[2](hidden[:, -1])
            error = mse_loss(self.decoder(newest_latents), newest_frames[batch])
            loss = error
            if returns is not None:
                values = self.head(self.coder.code(hidden))[:, 0]
                loss = reconstruction_weight * error + mse_loss(values, returns[batch])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            total_error += error.item() * len(hidden)
        return total_error / len(inputs)

    def check_optimizer_fits(self) -> None:
        """torch loads an optimiser's moments whatever their size, and its fused Adam does not look either."""
        for weights, state in self.optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                if state[name].shape != weights.shape:
                    raise ValueError(
                        f"the optimizer's state, of shape {tuple(state[name].shape)}, "
                        f"does not fit the encoder's weights, of shape {tuple(weights.shape)}"
                    )

    def has_finite_weights(self) -> bool:
        return all(weights.isfinite().all() for weights in self.parameters())

    @contextlib.contextmanager
    def restored_on_error(self) -> Iterator[None]:
        """Undo an update that fails or is interrupted. The optimiser then starts afresh."""
        backup = {name: values.clone() for name, values in self.state_dict().items()}
        try:
            yield
        except BaseException:
            self.load_state_dict(backup)
            self.optimizer.state.clear()
            raise

    @th.no_grad()
    def fit_principal_components(self, states: np.ndarray) -> None:
        """The control: make the latents the leading principal components."""
        encoder_in, _, encoder_out = cast(Any, self.coder.encoder)
        decoder_in, _, decoder_out = cast(Any, self.decoder)
        frames = self.coder.standardised(self._inputs(states)).flatten(0, 1)
        axes = th.linalg.eigh(frames.T @ frames).eigenvectors.flip(1).T[: encoder_out.out_features]
        count = len(axes)
        flipped = (axes * encoder_in.weight[:count]).sum(1, keepdim=True) < 0
        axes *= th.where(flipped, -1, 1)  # keep the signs of the last fit
        for weights in (*self.coder.encoder.parameters(), *self.decoder.parameters()):
            weights.zero_()
        encoder_in.weight[:count] = LINEAR_RANGE * axes
        encoder_out.weight[:count, :count] = th.eye(count) / LINEAR_RANGE
        decoder_in.weight[:count, :count] = LINEAR_RANGE * th.eye(count)
        decoder_out.weight[:, :count] = axes.T / LINEAR_RANGE

    @th.no_grad()
    def whiten(self, states: np.ndarray, earlier_codes: np.ndarray) -> None:
        """Give the code unit variance in every direction, rotated as near to `earlier_codes` as can be."""
        codes = self.coder.unwhitened_code(self.coder.hidden(self._inputs(states))).double()
        mean = codes.mean(0)
        scale = _deviations(codes.var(0, correction=0))
        scaled = (codes - mean) / scale
        variances, axes = th.linalg.eigh(scaled.T @ scaled / len(scaled))
        whitening = axes / (variances + NOISE_FLOOR).sqrt()
        # The best rotation is the solution of an orthogonal Procrustes problem.
        left, _, right = th.linalg.svd((scaled @ whitening).T @ th.from_numpy(earlier_codes).double())
        self.coder.code_mean.copy_(mean)
        self.coder.whitening.copy_(whitening @ left @ right / scale[:, None])
