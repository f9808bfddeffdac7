"""The callback that fills a run folder while its agent learns."""

from collections.abc import Mapping

from agents.common.storage import if_writable, replacing
from agents.evaluation.verdict import Episodes
from agents.runs.figures import save_learning_curve
from agents.runs.files import CURVE, EPISODES, EVALUATIONS
from agents.runs.folder import Run
from agents.runs.history import History


class RunLog(History):
    """Writes a run's checkpoints, tables and curve."""

    def __init__(self, run: Run, checkpoint_seconds: float = 30.0, until_solved: bool = False) -> None:
        super().__init__(run.recipe, until_solved)
        self.run = run
        self._checkpoint_seconds = checkpoint_seconds

    def on_evaluation(self, episodes: Episodes) -> None:
        mean_return = self.latest_evaluation().mean_return
        if mean_return >= self.run.best_return():
            self.run.save_best(self.model, mean_return)

    def save_reports(self) -> None:
        """The tables and the curve, beside the model."""
        self._save_tables(self._tables())
        self._save_curve()

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._saved_at = self.seconds

    def _on_step(self) -> bool:
        going_on = super()._on_step()
        self._save_checkpoint_if_due()
        return going_on

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        if self.model.num_timesteps:  # `_on_step` may be skipped until an episode ends
            self._save_checkpoint_if_due()

    def _on_training_end(self) -> None:
        super()._on_training_end()
        self._save_checkpoint()
        self._save_curve()

    def _save_checkpoint_if_due(self) -> None:
        if self.seconds - self._saved_at >= self._checkpoint_seconds:
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        tables = self._tables()
        self.run.save_checkpoint(self.model, tables)
        self._save_tables(tables)
        self._saved_at = self.seconds

    def _tables(self) -> dict[str, bytes]:
        tables = {EPISODES: self.episodes, EVALUATIONS: self.evaluations}
        return {name: table.to_csv(index=False).encode() for name, table in tables.items()}

    def _save_tables(self, tables: Mapping[str, bytes]) -> None:
        for name, text in tables.items():
            with if_writable(self.run.folder / name), replacing(self.run.folder / name) as file:
                file.write(text)

    def _save_curve(self) -> None:
        title = f"{self.run.name} on {self.recipe.env_id}, seed {self.run.seed}"
        save_learning_curve(self.run.folder / CURVE, title, self.episodes, self.evaluations)
