"""Trains a recipe, and keeps the training in a run folder."""

from agents.runs.folder import Run

__all__ = ["Run"]
