"""Runs over seeds, their records, and the reports made of them."""

from agents.studies.comparison import compare
from agents.studies.published import (
    baselines,
    defaults,
    paper1,
    paper2,
    pixels,
    ppo_defaults,
    robustness,
    swing_ups,
)
from agents.studies.runner import grid
from agents.studies.study import Study

STUDIES: dict[str, Study] = {
    study.name: study
    for module in (paper1, paper2, defaults, robustness, swing_ups, pixels, baselines, ppo_defaults)
    for study in module.STUDIES
}

__all__ = ["STUDIES", "Study", "compare", "grid"]
