"""The first screen of an analysis, for a terminal or a notebook: each answer, and little more."""

from collections.abc import Iterable, Sequence

from ggdbayes._app.report.parts import Section, Table
from ggdbayes._base.results import fitted_text, table_html, text_html, wrap
from ggdbayes._base.text import plain


def headline(sections: Sequence[Section]) -> str:
    """Each question that was answered, with its answer."""
    return "\n".join(f"{part.title} {part.answer}" for part in sections if part.good is not None)


def as_text(sections: Sequence[Section], names: Iterable[str]) -> str:
    """The summary for a terminal. A shortened name stays distinct from all the other `names`."""
    paragraphs = []
    for part in sections:
        lines = [wrap(f"{part.title.upper()} {part.answer}")]
        for one in part.brief:
            if isinstance(one, str):
                lines.append(wrap(one))
            elif len(one.shown):
                lines += [wrap(one.caption), fitted_text(one.shown, one.words, names)]
        paragraphs.append("\n".join(filter(None, lines)))
    return plain("\n\n".join(paragraphs))


def as_html(sections: Sequence[Section]) -> str:
    """The summary for a notebook."""
    parts = (
        f"<h4>{part.title}</h4>{''.join(map(block_html, [part.answer, *part.brief]))}"
        for part in sections
    )
    return f"<div>{''.join(parts)}</div>"


def block_html(block: str | Table) -> str:
    """Paragraphs, or a table under its caption. An empty table gives nothing."""
    if isinstance(block, str):
        return text_html(block)
    if block.shown.empty:
        return ""
    caption = f'<div class="caption">{text_html(block.caption)}</div>'
    return caption + table_html(block.shown, block.words)
