"""Where the classes and functions that stored files name are today.

A pickle names a class by its module, and SB3 unpickles by itself. So the old modules must stay importable,
which `import agents` sees to. A module that is still there must keep the names that it had.
"""

import functools
import importlib
import pkgutil
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# From "module" to "module", or from "module:Name" to "module:Name" for what did not go along with the rest.
OLD_PATHS = {
    # Release 0.1.0
    "agents.algorithm": "agents.common.algorithm",
    "agents.callbacks": "agents.common.callbacks",
    "agents.describe": "agents.recipes.description",
    "agents.figures": "agents.runs.figures",
    "agents.history": "agents.runs.history",
    "agents.storage": "agents.common.storage",
    "agents.vec_env": "agents.batch.vec_env",
    "agents.vectors": "agents.common.linear_algebra",
    # Release 0.2.0
    "agents.autoencoder.coded_env": "agents.encoded.vec_env",
    "agents.autoencoder.coder": "agents.encoded.policy",
    "agents.autoencoder.coder:Coder": "agents.encoded.encoder:ObservationEncoder",
    "agents.autoencoder.encoded_agent": "agents.encoded.agent",
    "agents.autoencoder.encoded_env": "agents.encoded.observation_wrapper",
    "agents.autoencoder.in_view": "agents.encoded.blank_frames",
    "agents.autoencoder.readers": "agents.encoded.readers",
    "agents.autoencoder.relay": "agents.encoded.callback_relay",
    "agents.autoencoder.trainer": "agents.encoded.trainer",
    "agents.common.collector": "agents.batch.collector",
    "agents.common.sb3_batch": "agents.batch.vec_env",
    "agents.fitting": "agents.identification",
    "agents.fitting.fit": "agents.identification.fit",
    "agents.fitting.logs": "agents.identification.logs",
    "agents.fitting.unknowns": "agents.identification.unknowns",
    "agents.fitting.windows": "agents.identification.windows",
    "agents.planning.balancer": "agents.real_ai_gym.balancer",
    "agents.planning.funnel": "agents.real_ai_gym.funnel",
    "agents.planning.planned_ppo": "agents.real_ai_gym.planned_ppo",
    "agents.planning.shooting": "agents.real_ai_gym.shooting",
    "agents.planning.trajectory": "agents.planning.ilqr",
    "agents.ppo.curriculum": "agents.swing_up.curriculum",
    "agents.ppo.features": "agents.swing_up.features",
    "agents.ppo.flaws": "agents.real_ai_gym.flaws",
    "agents.ppo.swing_up": "agents.swing_up.training",
    "agents.recipe": "agents.recipes.recipe",
    "agents.studies.baselines": "agents.studies.published.baselines",
    "agents.studies.beyond": "agents.studies.published.defaults",
    "agents.studies.paper1": "agents.studies.published.paper1",
    "agents.studies.paper2": "agents.studies.published.paper2",
    "agents.studies.pixel_pictures": "agents.studies.published.pixel_pictures",
    "agents.studies.pixels": "agents.studies.published.pixels",
    "agents.studies.robustness": "agents.studies.published.robustness",
    "agents.studies.swing_ups": "agents.studies.published.swing_ups",
    "agents.training": "agents.runs",
    "agents.training.catalogue": "agents.recipes.catalogue",
    "agents.training.catalogue.actor_critics": "agents.recipes.actor_critics",
    "agents.training.catalogue.baselines": "agents.recipes.baselines",
    "agents.training.catalogue.dqn": "agents.recipes.dqn",
    "agents.training.catalogue.imitation": "agents.recipes.imitation",
    "agents.training.catalogue.paper1": "agents.recipes.paper1",
    "agents.training.catalogue.real_ai_gym": "agents.recipes.real_ai_gym",
    "agents.training.catalogue.swing_ups": "agents.recipes.swing_ups",
    "agents.training.clock": "agents.common.clock",
    "agents.training.describe": "agents.recipes.description",
    "agents.training.episodes": "agents.evaluation.episodes",
    "agents.training.evaluation": "agents.evaluation.scoring",
    "agents.training.figures": "agents.runs.figures",
    "agents.training.history": "agents.runs.history",
    "agents.training.landmarks": "agents.runs.curve_notes",
    "agents.training.pairing": "agents.recipes.env_ids",
    "agents.training.run_log": "agents.runs.run_log",
    "agents.training.runs": "agents.runs.folder",
    "agents.training.video": "agents.evaluation.video",
    "agents.training.runs:load_run": "agents:load_run",
}


def _find(old_module: str, name: str) -> Any:
    if name.startswith("__"):  # tools ask every module for these
        raise AttributeError(name)
    new_path = OLD_PATHS.get(f"{old_module}:{name}")
    if new_path:
        return pkgutil.resolve_name(new_path)
    return getattr(importlib.import_module(OLD_PATHS[old_module]), name)


class OldModules(MetaPathFinder, Loader):
    """Imports an old module as an empty one, which looks each name up in `OLD_PATHS`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in OLD_PATHS:
            return None
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_find, module.__name__)
