"""A methods paragraph for a paper: the settings of the stages that ran, and their sources."""

from typing import Any

from ggdbayes import __version__
from ggdbayes._app.report.contents import Contents
from ggdbayes._base.latex import latex_text
from ggdbayes._data.cells import counted
from ggdbayes._model.prior import COVARIATE_SD
from ggdbayes._sampler.result import Posterior
from ggdbayes._study.certificates.choosing import choose
from ggdbayes._study.checks.tables import CLOSE
from ggdbayes._study.evaluation.intervals import LEVEL
from ggdbayes._study.selection.result import Selection

PENALTY, PENALTY_IN_LATEX = "λ·Σ|w|^q", r"$\lambda \sum_j |w_j|^q$"
SOURCES = {
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: "
    "adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning "
    "Research 15, 1593–1623.",
    "Kabán": "Kabán, A. Lq-regularised sparse classifiers: A PAC-Bayes analysis. School of "
    "Computer Science, The University of Birmingham.",
    "Langford 2005": "Langford, J. (2005). Tutorial on practical prediction theory for "
    "classification. Journal of Machine Learning Research 6, 273–306.",
    "Maurer 2004": "Maurer, A. (2004). A note on the PAC Bayesian theorem. arXiv:cs/0411099.",
    "Nadeau and Bengio 2003": "Nadeau, C. and Bengio, Y. (2003). Inference for the generalization "
    "error. Machine Learning 52, 239–281.",
    "Stephens 2017": "Stephens, M. (2017). False discovery rates: a new deal. Biostatistics 18, "
    "275–294.",
    "Vehtari et al. 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B. and Bürkner, P.-C. "
    "(2021). Rank-normalization, folding, and localization: an improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis 16, 667–718.",
}


def paragraph(result: Contents) -> tuple[str, list[str]]:
    """The text, and the references that it cites."""
    sentences = [_data(result), _fit(result)]
    if result.selection is not None:
        sentences.append(_selection(result.selection))
    if (evaluation := result.evaluation) is not None:
        whole = "" if evaluation.n_groups is None else " that kept groups whole"
        sentences.append(
            f"The performance of {evaluation.model} was estimated by {evaluation.n_folds}-fold "
            f"cross-validation{whole}, with the encoding learnt inside each fold. Its approximate "
            f"{LEVEL:.0%} intervals allow for the overlap of training sets "
            "(Nadeau and Bengio 2003)."
        )
    if result.certificates is not None:
        sentences.append(_certificates(result))
    if result.posterior is not None:
        sentences.append(
            f"The posterior at the MAP fit's q and λ was sampled {_sampling(result.posterior)}."
        )
    if (evidence := result.evidence) is not None:
        method = {"bridge": "bridge sampling"}.get(evidence.method, evidence.method)
        failed = "" if evidence.reliable else ", which FAILED its checks"
        sentences.append(f"Its log evidence was estimated by {method}{failed}.")
    if result.checks is not None:
        sentences.append(
            "Kabán's eqs. (3) and (4) were compared with exact and Monte Carlo values, at a "
            f"relative tolerance of {CLOSE:.0%}."
        )
    if result.context.partial:
        sentences.append("The run ended early, and only the stages that finished are described.")
    text = " ".join(sentences)
    return text, [source for cited, source in SOURCES.items() if f"({cited})" in text]


def as_text(result: Contents) -> str:
    """The paragraph, an empty line, and a line for each reference."""
    text, references = paragraph(result)
    return "\n".join([text, "", *references]) + "\n"


def as_latex(result: Contents) -> str:
    """The paragraph, and then a paragraph for each reference."""
    text, references = paragraph(result)
    written = "\n\n".join(map(latex_text, [text, *references])) + "\n"
    return written.replace(latex_text(PENALTY), PENALTY_IN_LATEX)


def _data(result: Contents) -> str:
    context, (negative, positive) = result.context, result.classes.tolist()
    encoder, schema = context.encoder, context.encoder.schema
    text = (
        f"We analysed {counted(context.rows, 'row')} ({context.positives:,} of class {positive!r} "
        f"and {context.rows - context.positives:,} of class {negative!r}) and "
        f"{counted(schema.width, 'column')} with ggdbayes {__version__}, using seed {result.seed}."
    )
    if context.groups is not None:
        text += f" The rows formed {context.groups:,} groups, and each group counted once."
    if schema.reading.counts:
        text += " Read counts were turned into log2(1 + counts per million)."
    if schema.levels:
        text += " Each level of a text column became a 0/1 column."
    if context.has_missing:
        text += " Missing numbers were replaced by their column's mean."
    if encoder.rescales:
        return f"{text} Numeric columns, other than 0/1 ones, were standardised."
    return f"{text} Columns were not rescaled."


def _fit(result: Contents) -> str:
    fit, context = result.map, result.context
    text = (
        f"A logistic regression {'with' if context.fit_intercept else 'without'} an intercept was "
        f"fitted under the penalty {PENALTY} (Kabán), with q = {fit.q:g} and λ = {fit.lam:.3g}"
    )
    if context.cross_validated:
        text += ", chosen by cross-validated log loss"
    text += "; we call this the MAP fit."
    if not fit.converged:
        text += " Its solver did NOT converge."
    if context.covariates:
        names = ", ".join(map(repr, context.covariates))
        text += f" The covariates ({names}) were kept in every model, free of that penalty."
    return text


def _selection(selection: Selection) -> str:
    posterior = selection.posterior
    q: Any = posterior.prior.q
    text = (
        "Features were judged by a Bayesian logistic regression with a generalised Gaussian prior "
        f"on the weights, whose exponent q (log-uniform from {float(q.low):.2g} to "
        f"{float(q.high):.2g}) and scale were inferred. Any empty column had weight 0."
    )
    if posterior.prior.covariates:
        text += f" It gave covariates normal priors of standard deviation {COVARIATE_SD:g}."
    return (
        f"{text} Its posterior was sampled {_sampling(posterior)}. A feature was listed if "
        f"|P(w > 0) − P(w < 0)|, which is one minus twice the local false sign rate "
        f"(Stephens 2017), reached {selection.threshold:g}. Odds ratios are posterior medians "
        "with equal-tailed 90% credible intervals."
    )


def _sampling(posterior: Posterior) -> str:
    chains, draws, _ = posterior.coef.shape
    health = posterior.diagnostics
    kernel = "NUTS (Hoffman and Gelman 2014)" if posterior.kernel == "nuts" else "a Gibbs sampler"
    return (
        f"by {kernel} in {counted(chains, 'chain')} of {counted(draws, 'draw')}, which "
        f"{'passed' if health.ok else 'FAILED'} the checks of convergence, with a largest R-hat "
        f"(Vehtari et al. 2021) of {health.max_rhat:.3f}"
    )


def _certificates(result: Contents) -> str:
    assert result.certificates is not None
    kinds = {
        "paper": "a PAC-Bayes bound (Kabán)",
        "tight": "a PAC-Bayes bound with the exact KL divergence (Maurer 2004)",
        "occam": "an Occam's razor bound (Langford 2005)",
        "holdout": "a test-set bound (Langford 2005)",
    }
    if any(c.correlated for c in result.certificates.values()):
        kinds["tight"] += " and correlated weights"
    choice = choose(result.certificates)
    best, count = choice.certificate, choice.among
    text = (
        f"Error bounds were computed at δ = {best.delta:g}, each for a classifier of its own and "
        f"assuming i.i.d. {'rows' if best.n_groups is None else 'groups'}: "
        f"{'; '.join(kinds[name] for name in result.certificates)}."
    )
    for label, error in (best.max_class_error or {}).items():
        text += f" Thresholds were set for an error of at most {error:g} in class {label!r}."
    if best.class_bounds:
        return (
            f"{text} The best of the {count} that also bound each class's error was judged at "
            f"{count}δ, by the union bound."
        )
    return f"{text} The least of the {count} was judged with each at δ/{count}, by the union bound."
