"""A study: labelled recipes, the seeds to run them on, and what to make of the results."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agents.common.storage import replacing
from agents.recipes.recipe import Recipe
from agents.studies import curves, report
from agents.studies.jobs import Probe
from agents.studies.measures import Claim
from agents.studies.records import Records
from agents.studies.runner import Results, run_variants

QUICK_SEEDS, QUICK_SHARE = 2, 25


class Report(NamedTuple):
    folder: Path
    text: str  # Markdown
    results: Results


@dataclass(frozen=True)
class Study:
    name: str
    variants: Mapping[str, Recipe]
    seeds: Sequence[int]
    description: str = ""
    analyse: Callable[[Records, Path], list[Claim]] | None = None  # may draw figures into the folder
    probe: Probe | None = None
    seconds: float | None = None  # of CPU time for each run, in the place of its recipe's steps

    def with_seeds(self, count: int) -> "Study":
        seeds = range(self.seeds[0], self.seeds[0] + count)
        return dataclasses.replace(self, name=f"{self.name}-{count}-seeds", seeds=seeds)

    def shortened(self) -> "Study":
        """A version that only shows that the study runs."""
        variants = {
            label: recipe.replace(total_timesteps=max(recipe.total_timesteps // QUICK_SHARE, 1))
            for label, recipe in self.variants.items()
        }
        description = f"A quick run, too short to judge anything by: {self.description}"
        changes = {"name": f"{self.name}-quick", "variants": variants, "description": description}
        seconds = self.seconds and self.seconds / QUICK_SHARE
        return dataclasses.replace(self, seeds=self.seeds[:QUICK_SEEDS], seconds=seconds, **changes)  # type: ignore[arg-type]

    def run(
        self, out: str | Path = "results", workers: int | None = None, scheduler: str | None = None
    ) -> Report:
        """Records go in `out/records`, which all studies share, and the report in `out/<name>`."""
        folder = Path(out) / self.name
        results = run_variants(
            self.variants, self.seeds, Path(out) / "records", workers, scheduler, self.probe, self.seconds
        )
        results.failures = self._failures(results)
        parts = [f"# {self.name}\n", self.description]
        if self.seconds is not None:
            parts.append(f"\nEach run has the steps that fit in {self.seconds:g} CPU seconds on one core.")
        if records := results.finished():
            curves.save_curves(folder / "curves.png", records, self.variants)
            curves.save_overlays(folder, records, self.variants)
            report.save_runs_csv(folder / "runs.csv", records, self.variants, results.files)
            parts.append(f"\n{report.caption(records)}\n")
        parts += self._tables(results)
        if self.analyse and not results.failures:
            parts.append(report.markdown_table(Claim._fields, self.analyse(records, folder)))
        diverged = {
            (label, run.seed): run.error for label, runs in records.items() for run in runs if run.error
        }
        if failed := [[*run, error] for run, error in (results.failures | diverged).items()]:
            parts.append(report.markdown_table(["failed run", "seed", "error"], failed))
        text = "\n".join(parts)
        with replacing(folder / "report.md") as file:
            file.write(text.encode())
        return Report(folder, text, results)

    def _failures(self, results: Results) -> dict[tuple[str, int], str]:
        return results.failures

    def _tables(self, results: Results) -> list[str]:
        records = results.finished()
        return [report.summary_table(records, self.variants)] if records else []
