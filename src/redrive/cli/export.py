"""`redrive export`: writes a run as a bundle, a page or OpenTelemetry spans, redacted if asked."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from redrive.cli.options import run_argument, store_option
from redrive.cli.scrub import notes_on_copy
from redrive.cli.terminal import echo, inert
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.store.log import Log

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_KINDS = "a bundle's name ends in .redrive, a page's in .html, and that of OTLP spans in .json"


@click.command()
@run_argument
@store_option
@click.option(
    "-o", "--output", metavar="FILE", help="A .redrive bundle, an .html page, or OTLP spans as .json."
)
@click.option("--otlp", metavar="URL", help="Send the spans to this OTLP/HTTP receiver.")
@click.option(
    "--redact",
    metavar="WHAT",
    multiple=True,
    is_flag=False,
    flag_value="all",
    help="Withhold all, models, tools, world, input, output, tags, sources, or the tools that match a glob. "
    "May be repeated.",
)
@click.option(
    "--content/--no-content", default=None, help="Put messages, arguments and results in the spans."
)
def export(
    run: str,
    store: str | None,
    output: str | None,
    otlp: str | None,
    redact: Sequence[str],
    content: bool | None,
) -> None:
    from redrive._settings import settings
    from redrive.engine.secrets.logged.rescan import without_secrets
    from redrive.store import keys, proof
    from redrive.store.ids import SUFFIX

    chosen = settings(store)
    if output is None and otlp is None:
        raise RedriveError(f"Give -o FILE or --otlp URL: {_KINDS}.")
    if output is not None and not output.endswith((SUFFIX, ".html", ".json")):
        raise RedriveError(f"{output} cannot be written: {_KINDS}.")
    is_same = output and os.path.exists(output) and os.path.exists(run) and os.path.samefile(run, output)
    if redact and is_same:
        raise RedriveError(f"{output} is the original, which redacting would lose: choose another name.")
    with chosen.store.open(run) as original:
        log = without_secrets(original, chosen.secrets)
        if (notes := notes_on_copy(chosen.store, original, log)) and is_same and original.signature:
            raise RedriveError(
                f"{output} is the signed original, and has secrets to take out: choose another name."
            )
        if redact:
            from redrive._export import redaction

            log = redaction.redact(log, redact)
        file = output if output and output.endswith(".json") else None
        if output and not file:
            _export_whole(log, output)
        if file or otlp is not None:
            _export_spans(log, file, otlp, content)
        for note in notes:
            echo(inert(note))
        if redact:
            echo(inert(proof.withheld(log)))
            if output and output.endswith(SUFFIX) and not log.signature:
                echo(f"The bundle is not signed, since {keys.VARIABLE} names no key.")


def _export_whole(log: Log, output: str) -> None:
    from redrive.store.bundle import export_bundle
    from redrive.store.ids import SUFFIX

    if output.endswith(SUFFIX):
        export_bundle(log, output)
    else:
        from redrive._viewer.page import export_page

        export_page(log, output)
    echo(inert(f"Exported run {log.id} to {output}."))


def _export_spans(log: Log, file: str | None, url: str | None, content: bool | None) -> None:
    from redrive._describe.views import trace_id
    from redrive.engine.events.wording import count

    try:
        from redrive._export import otlp, spans
    except ModuleNotFoundError:
        raise RedriveError(
            "Spans need the OpenTelemetry SDK: install redrive with its extra `otel`."
        ) from None
    url = None if url is None else otlp.endpoint(url)
    if content is None:
        content = os.environ.get(CAPTURE, "").strip().lower() in ("true", "1", "span_only", "span_and_event")
    trace = f"in trace {trace_id(log)}"
    if file:
        written = otlp.write(spans.spans(log, content=content), file)
        echo(inert(f"Exported run {log.id} to {file}: {count(written, 'span')} {trace}."))
    if url:
        sent = otlp.send(spans.spans(log, content=content), url)
        echo(inert(f"Sent run {log.id} to {otlp.shown(url)}: {count(sent, 'span')} {trace}."))
    if not content:
        echo("Messages, arguments and results are left out. --content puts them in.")
