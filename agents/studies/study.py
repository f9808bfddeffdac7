"""A study: labelled recipes, the seeds to run them on, and what to make of the results."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agents.common.storage import replacing
from agents.recipes.recipe import Recipe
from agents.studies import report
from agents.studies.curves import save_curves
from agents.studies.escaping import folder_name, markdown_line
from agents.studies.jobs import Probe
from agents.studies.labels import variant_label
from agents.studies.measures import Claim, Measurement
from agents.studies.overlays import save_overlays
from agents.studies.records import Records
from agents.studies.runner import Results, run_variants

QUICK_SEEDS = 2
QUICK_DIVISOR = 25  # of the budget


class Report(NamedTuple):
    """What `Study.run` returns.

    :param folder: where `report.md`, `runs.csv` and the figures are
    :param text: the report, in Markdown
    :param results: the records of the runs, and what went wrong
    """

    folder: Path
    text: str
    results: Results


@dataclass(frozen=True)
class Study:
    """Runs each variant on each seed, and makes tables and figures of the results.

    The name, the description and the labels are plain text: none is read as a path or as Markdown.

    :param name: the report's title, and its folder's name. There, a character that a folder's name cannot
        have is written as in a URL
    :param variants: the recipes, by their labels. `grid` makes such a dict
    :param seeds: those to run each variant on
    :param description: a paragraph under the report's title
    :param analyse: gets the records by label, and the report's folder, in which it may draw figures. It
        returns `Measurement` or `Claim` rows for a further table. It is not called if a run failed
    :param probe: gets each trained agent, which is not kept, and returns a dict of arrays for the record
    :param seconds: a budget of CPU time for each run, in the place of its recipe's steps. A pilot run counts
        the steps that fit
    :param stop_at_return: ends a run at its first evaluation with this return or more. None uses the whole
        budget
    """

    name: str
    variants: Mapping[str, Recipe]
    seeds: Sequence[int]
    description: str = ""
    analyse: Callable[[Records, Path], Sequence[Measurement | Claim]] | None = None
    probe: Probe | None = None
    seconds: float | None = None
    stop_at_return: float | None = None

    def with_seeds(self, count: int) -> "Study":
        """The same study on another number of seeds, with a report of its own.

        :param count: how many, from the study's first seed up
        """
        seeds = range(self.seeds[0], self.seeds[0] + count)
        return dataclasses.replace(self, name=f"{self.name}-{count}-seeds", seeds=seeds)

    def shortened(self) -> "Study":
        """Two seeds and a 25th of the budget, which only show that the study runs."""
        variants = {
            label: recipe.replace(total_timesteps=max(recipe.total_timesteps // QUICK_DIVISOR, 1))
            for label, recipe in self.variants.items()
        }
        return dataclasses.replace(
            self,
            name=f"{self.name}-quick",
            variants=variants,
            seeds=self.seeds[:QUICK_SEEDS],
            description=f"A quick run, too short to judge anything by. {self.description}",
            seconds=None if self.seconds is None else self.seconds / QUICK_DIVISOR,
        )

    def run(
        self, out: str | Path = "results", workers: int | None = None, scheduler: str | None = None
    ) -> Report:
        """Do the runs that have no record yet, and write the report.

        :param out: the records go in its folder `records`, which all studies share, and the report in a
            folder with the study's name. `~` is the home folder
        :param workers: how many processes; by default one for each core
        :param scheduler: the address of a Dask scheduler, to run on its cluster instead
        """
        out = Path(out).expanduser()
        folder = out / folder_name(self.name)
        results = self._results(out / "records", workers, scheduler)
        records = results.finished()
        if records:
            save_curves(folder / "curves.png", records, self.variants)
            save_overlays(folder, records, self.variants)
            report.save_runs_csv(folder / "runs.csv", records, self.variants, results.files)

        blocks = [*self._introduction(records), *self._tables(results)]
        if self.analyse and not results.failures:
            blocks += report.analysis_tables(self.analyse(records, folder))
        blocks += self._failure_tables(results)
        text = "\n".join(blocks)
        with replacing(folder / "report.md") as file:
            file.write(text.encode())
        return Report(folder, text, results)

    def _results(self, folder: Path, workers: int | None, scheduler: str | None) -> Results:
        return run_variants(
            self.variants,
            self.seeds,
            folder,
            workers=workers,
            scheduler=scheduler,
            probe=self.probe,
            seconds=self.seconds,
            stop_at_return=self.stop_at_return,
        )

    def _introduction(self, records: Records) -> list[str]:
        lines = [f"# {markdown_line(self.name)}"]
        if self.description:
            lines.append(markdown_line(self.description))
        if self.seconds is not None:
            lines.append(f"Each run has the steps that fit in {self.seconds:g} CPU seconds on one core.")
        if self.stop_at_return is not None:
            lines.append(f"A run ends at its first evaluation of {self.stop_at_return:g} or more.")
        if records:
            lines.append(report.caption(records))
        return [f"{line}\n" for line in lines]

    def _tables(self, results: Results) -> list[str]:
        records = results.finished()
        return [report.summary_table(records, self.variants)] if records else []

    def _failure_tables(self, results: Results) -> list[str]:
        """One table of the runs that failed or diverged, if any did."""
        errors = dict(results.failures)
        for label, runs in results.records.items():
            for run in runs:
                if run.error:
                    errors[label, run.seed] = run.error
        rows = [
            [variant_label(label, self.variants[label]), seed, error]
            for (label, seed), error in errors.items()
        ]
        return [report.markdown_table(["failed run", "seed", "error"], rows)] if rows else []
