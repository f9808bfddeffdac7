"""Fixtures of the tests of export."""

import pytest

from agents.export import onnx_model


@pytest.fixture
def convert_once(monkeypatch):
    """Torch takes a second for each conversion, so a test's two formats share one."""
    convert, models = onnx_model.convert, []

    def once(controller):
        models[:] = models or [convert(controller)]
        return models[0]

    monkeypatch.setattr(onnx_model, "convert", once)
