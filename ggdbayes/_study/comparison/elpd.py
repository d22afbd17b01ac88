"""Choose how the elpd is computed, run the fits, and gather each model's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.progress import run_jobs
from ggdbayes._data.design import Design
from ggdbayes._data.folds import Fold
from ggdbayes._sampler.chains import Settings
from ggdbayes._sampler.runs import Mixing, child_seed
from ggdbayes._study.comparison.candidates import Candidate
from ggdbayes._study.comparison.scoring import (
    MOST_REFITS,
    FullFit,
    Scores,
    fit_all_rows,
    score_fold,
)


@dataclass(frozen=True, eq=False)
class Elpd:
    """One model's elpd for each row, NaN for a row never tested, and how it was found."""

    pointwise: Array
    method: str
    refits: int
    mcse: float
    mixing: Mixing
    fault: str

    @classmethod
    def gather(cls, parts: Sequence[Scores], count: int, method: str, refits: int) -> "Elpd":
        """A row that several folds test takes the mean of its values."""
        rows = np.concatenate([part.rows for part in parts])
        totals = np.bincount(rows, np.concatenate([part.elpd for part in parts]), count)
        tests = np.bincount(rows, minlength=count)
        repeats = tests[tests > 0].mean()
        return cls(
            pointwise=np.where(tests > 0, totals / np.maximum(tests, 1), np.nan),
            method=method,
            refits=refits,
            mcse=float(np.linalg.norm([part.mcse for part in parts]) / repeats),
            mixing=Mixing.worst([part.mixing for part in parts]),
            fault=next((part.fault for part in parts if part.fault), ""),
        )


@dataclass(frozen=True, eq=False)
class Fitter:
    """Runs fits through joblib. A fit's seed depends on its fold alone, not on its worker."""

    models: Mapping[str, Candidate]
    design: Design
    settings: Settings
    n_jobs: int | None
    progress: bool

    def full_fits(self, evidence: bool, keep: bool) -> dict[str, FullFit]:
        """Each model on every row."""
        # PSIS and the bridge both live on the tails of this one run, so it has twice the draws.
        settings = replace(self.settings, draws=2 * self.settings.draws)
        tasks = [(model, self.design, settings, evidence, keep) for model in self.models.values()]
        fits = run_jobs(
            "Fitting models", fit_all_rows, tasks, n_jobs=self.n_jobs, show=self.progress
        )
        return dict(zip(self.models, fits, strict=True))

    def leave_one_out(self, fits: Mapping[str, FullFit]) -> dict[str, Elpd]:
        """PSIS, with a refit for each row on which it cannot be trusted."""
        count = len(self.design)
        refits = self._refit(
            {
                name: {int(row): Fold.without(np.array([row]), count) for row in fit.refit}
                for name, fit in fits.items()
            }
        )
        return {
            name: Elpd.gather(
                [fits[name].scores, *parts],
                count,
                "psis-loo + refits" if parts else "psis-loo",
                len(parts),
            )
            for name, parts in refits.items()
        }

    def cross_validate(self, folds: Sequence[Fold]) -> dict[str, Elpd]:
        """Every model on the same folds."""
        refits = self._refit({name: dict(enumerate(folds)) for name in self.models})
        return {
            name: Elpd.gather(parts, len(self.design), f"{len(folds)}-fold", len(folds))
            for name, parts in refits.items()
        }

    def _refit(self, plan: Mapping[str, Mapping[int, Fold]]) -> dict[str, list[Scores]]:
        design = replace(self.design)  # Drops the cached matrix, which no refit's worker needs.
        tasks = [
            (self.models[name], design, fold, self._seeded(key))
            for name, folds in plan.items()
            for key, fold in folds.items()
        ]
        results = iter(
            run_jobs("Refitting", score_fold, tasks, n_jobs=self.n_jobs, show=self.progress)
        )
        return {name: [next(results) for _ in folds] for name, folds in plan.items()}

    def _seeded(self, key: int) -> Settings:
        return replace(self.settings, seed=child_seed(self.settings.seed, 1, key))


def estimate_elpd(
    fitter: Fitter, fits: Mapping[str, FullFit], folds: Sequence[Fold]
) -> tuple[dict[str, Elpd], str]:
    """Leave-one-out if few rows need refits, else `folds`; and a sentence that says which."""
    worst = max(fits, key=lambda name: len(fits[name].refit))
    most, count = len(fits[worst].refit), len(fitter.design)
    if most > MOST_REFITS:
        return fitter.cross_validate(folds), (
            f"PSIS-LOO cannot be trusted on {most} of {count} rows under {worst!r}, so every "
            f"model was refitted on the same {len(folds)} folds."
        )
    note = "The elpd is leave-one-out, by PSIS"
    if most:
        note += ", with a refit for each row that failed the Pareto check and mattered"
    if any(fit.high_k > len(fit.refit) for fit in fits.values()):
        note += "; rows with a high k that are predicted almost surely needed none"
    return fitter.leave_one_out(fits), note + "."
