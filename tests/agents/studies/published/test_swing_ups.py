from pathlib import Path

import pytest

from agents.studies import STUDIES
from agents.studies.jobs import Job
from agents.studies.published import swing_ups


@pytest.mark.parametrize("name", ["swing-ups", "hard-swing-ups"])
def test_a_study_far_too_short_reports_no_recovery(name, monkeypatch):
    monkeypatch.setattr(swing_ups, "RECOVERY_STARTS", 20)
    study = STUDIES[name]
    label, recipe = list(study.variants.items())[-1]
    record = Job(recipe.replace(total_timesteps=16 * 64, n_envs=64), 0, study.probe)()
    recovery, _ = study.analyse({label: [record]}, Path())
    assert recovery.measured == "0.0%; the worst seed: 0.0%"
    assert record.arrays["recovered"].tolist() == [False] * 20
    assert len(record.episodes) > 0
