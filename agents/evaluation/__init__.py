"""Plays a policy's episodes, to score them or to film them."""

from agents.evaluation.scoring import evaluate
from agents.evaluation.verdict import Evaluation
from agents.evaluation.video import record

__all__ = ["Evaluation", "evaluate", "record"]
