"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `train` wrote.")]
Settings = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting.")]
EnvSettings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change an argument of the env.")
]
Best = Annotated[bool, typer.Option("--best", help="Take the best model instead of the last.")]
StartSeed = Annotated[int, typer.Option(min=0, help="The first start's seed.")]
