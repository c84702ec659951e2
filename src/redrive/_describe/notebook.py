"""A run's timeline as a table in HTML, for a notebook."""

import html
import itertools

from redrive._describe import views
from redrive._describe.timeline import Timeline
from redrive.engine.events import revisions, validation
from redrive.engine.logs.history import outcome_of
from redrive.store.log import Log

_MOST_ROWS, _WIDEST = 200, 200
_CELL = '<td style="text-align: left; vertical-align: top">{}</td>'


def as_html(log: Log) -> str:
    validation.check(log)
    timeline = Timeline(log, everything=False)
    rows = (
        (
            event.seq,
            f"{event.time - log.start.time:.3f}",
            event.task,
            words[:_WIDEST] + "…" * (len(words) > _WIDEST),
        )
        for event in revisions.completed(log.events())
        if (words := timeline.describe(event))
    )
    shown = "".join(
        f"<tr>{''.join(_CELL.format(html.escape(str(cell))) for cell in row)}</tr>"
        for row in itertools.islice(rows, _MOST_ROWS)
    )
    title = f"Run {log.id} of {views.agent_of(log.start)}: {outcome_of(log, log.last)}"
    rest = f"<p>For the rest: <code>redrive show {html.escape(log.id)}</code></p>" if next(rows, None) else ""
    # The classes keep MathJax from taking a prompt's dollar signs for a formula.
    table = f"<table>{shown}</table>"
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(title)}</b>{table}{rest}</div>'
