"""Opens run folders whose pickles name our modules where an earlier release had them."""

import importlib
import sys

MOVED_MODULES = {
    "agents.algorithm": "agents.common.algorithm",
    "agents.callbacks": "agents.common.callbacks",
    "agents.storage": "agents.common.storage",
    "agents.vec_env": "agents.common.sb3_batch",
    "agents.vectors": "agents.common.linear_algebra",
    "agents.describe": "agents.training.describe",
    "agents.evaluation": "agents.training.evaluation",
    "agents.figures": "agents.training.figures",
    "agents.history": "agents.training.history",
    "agents.recipes": "agents.training.catalogue",
    "agents.runs": "agents.training.runs",
}


def alias_moved_modules() -> None:
    """The old names stay for good: SB3 unpickles by itself, and a stored function may import at any time."""
    for old, new in MOVED_MODULES.items():
        package, _, name = old.rpartition(".")
        sys.modules[old] = importlib.import_module(new)
        setattr(sys.modules[package], name, sys.modules[old])
