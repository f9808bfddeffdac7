import gymnasium as gym
import numpy as np
import pytest
import torch as th
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from stable_baselines3 import A2C

from agents.encoded.readers import BLUR, ImageReader
from tests.agents.encoded.helpers import build
from tests.helpers import CART_POLE


def test_colour_images_come_channels_last():
    space = gym.spaces.Box(0, 255, (36, 70, 3), np.uint8)
    env = gym.wrappers.TransformObservation(
        gym.make(CART_POLE, observation="pixels", frame_stack=3),
        lambda frames: frames.transpose(1, 2, 0)[:, :70],
        space,
    )
    model = build(A2C, env, frames=1).learn(100)
    assert model.encode(env.reset(seed=0)[0]).shape == (3,)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([8, 21, 40]), st.integers(1, 8), st.floats(0, 1))
def test_the_blurs_two_paths_agree(seed, width, cells, lit):
    rng = np.random.default_rng(seed)
    images = (rng.integers(256, size=(3, 2, 9, width)) * (rng.random((3, 2, 9, width)) < lit)).astype("uint8")
    reader = ImageReader(2, images.shape[1:], (cells, 9 - cells))
    assert th.allclose(reader.read(images), reader(th.from_numpy(images)), atol=1e-5)


def test_the_blur_is_scipys():
    image = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    expected = ndimage.gaussian_filter(image / 255, 5 * BLUR, mode="constant")[2::5, 2::5]
    blurred = ImageReader(1, image.shape, (8, 8)).read(image[None]).reshape(8, 8)
    assert np.allclose(blurred, expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(3, 2, 16, 8), (3, 2, 8, 32), (4, 1, 8, 16), (2, 8, 16), (16,)], ids=str)
def test_images_of_another_shape_are_refused(shape):
    with pytest.raises(ValueError, match=r"reads images of shape \(2, 8, 16\)"):
        ImageReader(2, (2, 8, 16), (4, 4)).read(np.ones(shape, np.uint8))


@pytest.mark.parametrize("name", ["down", "across"])
def test_the_weights_of_a_smaller_image_are_never_read_past_their_end(name):
    reader = ImageReader(1, (16, 16), (4, 4))
    setattr(reader, name, getattr(ImageReader(1, (8, 8), (4, 4)), name))
    with pytest.raises(ValueError, match="reads images of shape"):
        reader.read(np.ones((1, 16, 16), np.uint8))
