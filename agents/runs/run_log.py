"""The callback that fills a run folder while its agent learns."""

from collections.abc import Mapping

from agents.common.storage import if_writable, replacing
from agents.evaluation.scoring import Episodes
from agents.runs.figures import save_learning_curve
from agents.runs.folder import CURVE, EPISODES, EVALUATIONS, Run
from agents.runs.history import EVALUATION_COLUMNS, History


class RunLog(History):
    """Writes a run's checkpoints, tables and curve."""

    def __init__(self, run: Run, checkpoint_seconds: float = 30.0, until_solved: bool = False) -> None:
        super().__init__(run.recipe)
        self.run, self._checkpoint_seconds, self._until_solved = run, checkpoint_seconds, until_solved

    def on_evaluation(self, episodes: Episodes) -> None:
        last = dict(zip(EVALUATION_COLUMNS, self.evaluation_rows[-1], strict=True))
        if last["return"] >= self.run.best_return():
            self.run.save_best(self.model, last["return"])
        self.stop |= self._until_solved and bool(last["solved"])

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._saved_at = self.seconds

    def _on_step(self) -> bool:
        going = super()._on_step()
        if self.seconds - self._saved_at >= self._checkpoint_seconds:
            self._checkpoint()
        return going

    def _on_training_end(self) -> None:
        super()._on_training_end()
        self._checkpoint()
        self.save_curve()

    def save_curve(self) -> None:
        title = f"{self.run.name} on {self.recipe.env_id}, seed {self.run.seed}"
        save_learning_curve(self.run.folder / CURVE, title, self.episodes, self.evaluations)

    def tables(self) -> dict[str, bytes]:
        tables = {EPISODES: self.episodes, EVALUATIONS: self.evaluations}
        return {name: table.to_csv(index=False).encode() for name, table in tables.items()}

    def save_tables(self, tables: Mapping[str, bytes]) -> None:
        for name, text in tables.items():
            with if_writable(self.run.folder / name), replacing(self.run.folder / name) as file:
                file.write(text)

    def _checkpoint(self) -> None:
        tables = self.tables()
        self.run.save_checkpoint(self.model, tables)
        self.save_tables(tables)
        self._saved_at = self.seconds
