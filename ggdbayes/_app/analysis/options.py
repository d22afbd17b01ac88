"""The options of `analyze`, and the stages that they ask for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ggdbayes._app.analysis import KERNELS, PAPER_STAGES, STAGES
from ggdbayes._base.arguments import check_choice, check_count, check_number
from ggdbayes._base.errors import InputError
from ggdbayes._data.design import Design
from ggdbayes._model.certified import Label, Settings
from ggdbayes._study.certificates.api import check_settings
from ggdbayes._study.certificates.certifier import check_certifiable

DEFAULT_Q = 0.5
LEAST_Q = 0.01  # Below this, weights drawn from the prior overflow.


@dataclass(frozen=True)
class Options:
    """The arguments of `analyze` that can be checked without the data. Making it checks them."""

    q: float | None
    lam: float | None
    delta: float
    level: float
    horizon: float | None
    match: bool
    threshold: float
    per_class: bool
    max_class_error: Mapping[Label, float] | None
    correlated: bool
    stages: Collection[str] | None
    fit_intercept: bool
    chains: int
    draws: int | None
    thin: int | None
    kernel: str
    target_accept: float | None
    evidence: bool
    seed: int
    progress: bool

    def __post_init__(self) -> None:
        check_number("q", self.paper_q, LEAST_Q, 1, ends="[]")
        check_number("level", self.level, 0, 1)
        check_number("threshold", self.threshold, 0, 1)
        for name, high in (("lam", np.inf), ("target_accept", 1)):
            if (value := getattr(self, name)) is not None:
                check_number(name, value, 0, high)
        check_count("chains", self.chains, 2 if self.evidence else 1)
        if self.draws is not None:
            check_count("draws", self.draws, 50 if self.evidence else 1)
        check_count("thin", 1 if self.thin is None else self.thin)
        check_choice("kernel", self.kernel, KERNELS)
        self.certificate("holdout")
        wanted = self._named
        if self.evidence and "posterior" not in wanted:
            raise InputError("evidence is that of the paper's posterior; add posterior to stages")
        if self.shapes_certificates and "certificates" not in wanted:
            raise InputError(
                "per_class, max_class_error and correlated apply to the certificates; add "
                "certificates to stages"
            )

    def stages_for(self, design: Design) -> set[str]:
        """The stages to run. A stage or an option that does not suit the outcome is refused."""
        named, asked = self._named, set() if self.stages is None else self._named
        if design.family == "binomial":
            return named | ({"map", "evidence"} if self.evidence else {"map"})
        unsuited = [f"the stage {stage!r}" for stage in PAPER_STAGES if stage in asked]
        values: dict[str, object] = {
            "q": self.q,
            "lam": self.lam,
            "target_accept": self.target_accept,
        }
        values |= {name: getattr(self, name) or None for name in ("evidence", "correlated")}
        values["kernel"] = self.kernel if self.kernel == "nuts" else None
        unsuited += [f"{name}={value!r}" for name, value in values.items() if value is not None]
        if unsuited:
            raise InputError(
                f"the paper's analysis is for two classes only, but this outcome is "
                f"{design.family}; leave out {' and '.join(unsuited)}"
            )
        certifies = "certificates" in (named if len(design.classes) else asked)
        if certifies or self.shapes_certificates:
            check_certifiable(design, self.certificate("holdout"))
        return {"selection", *named & {"evaluation"}, *(["certificates"] if certifies else [])}

    @property
    def _named(self) -> set[str]:
        stages = STAGES if self.stages is None else self.stages
        listed = stages if np.iterable(stages) and not isinstance(stages, str) else [stages]
        return {check_choice("each of stages", stage, STAGES) for stage in listed}

    @property
    def paper_q(self) -> float:
        """The exponent of the paper's prior."""
        return DEFAULT_Q if self.q is None else self.q

    @property
    def shapes_certificates(self) -> bool:
        """Whether some option was given for the certificates alone."""
        return bool(self.per_class or self.max_class_error or self.correlated)

    @property
    def selection_kernel(self) -> str:
        """The selection has no NUTS."""
        return "auto" if self.kernel == "nuts" else self.kernel

    @property
    def paper_kernel(self) -> str:
        """The paper's posterior is never approximated."""
        return "auto" if self.kernel == "ranked" else self.kernel

    def certificate(self, method: str, **search: float) -> Settings:
        """The settings of one method, with those of the options that it takes."""
        claims: dict[str, Any] = {"correlated": self.correlated and method == "tight"}
        if method in ("occam", "holdout"):
            claims |= {"per_class": self.per_class, "max_class_error": self.max_class_error}
        shared = {"delta": self.delta, "seed": self.seed, "fit_intercept": self.fit_intercept}
        return check_settings(method, **shared, **claims, **search)
