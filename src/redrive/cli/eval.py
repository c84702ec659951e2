"""`redrive eval`, with its reports: text, JSON and JUnit."""

from __future__ import annotations

import collections
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from redrive.cli.options import json_option, level_option, opened_store, pairs
from redrive.cli.rerun import change_options
from redrive.cli.terminal import echo, echo_json, inert, progress_bar, say
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive._compare.comparison import Level
    from redrive._evals.evaluation import Case, Evaluation

_VERDICTS = ("same", "differs", "flaky", "unanswered", "error", "skipped")


@click.command("eval")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--tag", "tags", metavar="K=V", multiple=True, callback=pairs, help="The store's runs with this tag."
)
@level_option
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Reruns of each. [1]")
@click.option(
    "--baseline", is_flag=True, help="Also rerun without --model and --param, to measure the noise."
)
@change_options
@click.option(
    "--max-tokens", type=click.IntRange(0), metavar="N", help="Start no rerun once this many are spent."
)
@click.option("--jobs", "-j", type=click.IntRange(1), metavar="N", help="Reruns at once. [one a processor]")
@click.option("--ray", metavar="ADDRESS", help="Run them on this Ray cluster.")
@click.option("--junit", metavar="FILE", help="Write a JUnit report.")
@click.option("--accept", is_flag=True, help="Replace each bundle that differs with its rerun.")
@json_option
def eval_(
    store: str | None,
    paths: Sequence[str],
    tags: Mapping[str, str],
    level: Level,
    check: str | None,
    repeat: int,
    baseline: bool,
    max_tokens: int | None,
    jobs: int | None,
    ray: str | None,
    junit: str | None,
    accept: bool,
    as_json: bool,
    **changes: Any,
) -> None:
    from redrive._evals.evaluation import Evaluation
    from redrive._evals.goldens import goldens
    from redrive._workers.executors import executor_for
    from redrive.engine.events.wording import count

    if junit and not Path(junit).parent.is_dir():
        raise RedriveError(f"{junit} cannot be written: there is no folder {Path(junit).parent}.")
    if changes["models"] == "recorded" and (changes["model"] or changes["param"]):
        raise RedriveError("With --models recorded no model is asked, so --model and --param change nothing.")
    opened = opened_store(store)
    evaluation = Evaluation(opened, goldens(opened, paths, tags), changes, level, check, repeat, baseline)
    slots = evaluation.slots()
    if had := sum(slot in evaluation.done for slot in slots):
        say(f"going on with an eval that was interrupted after {had:,} of {count(len(slots), 'rerun')}.")
    with executor_for(jobs, ray) as executor, progress_bar("Rerunning", len(slots)) as bar:
        bar.update(had)
        evaluation.run(executor, max_tokens, lambda trial: bar.update(1))
    cases = list(evaluation.cases())
    ran = [trial.idle_options for case in cases for trial in case.trials if trial.run]
    for line in ran[0] if ran else ():
        if all(line in each for each in ran):
            say(line)
    accepted = _accept(evaluation, cases) if accept else []
    totals = collections.Counter(case.verdict for case in cases)
    tokens = sum(evaluation.done[slot].tokens for slot in slots if slot in evaluation.done)
    if junit:
        _write_junit(junit, cases)
    if as_json:
        report = {"level": level, "totals": {name: totals[name] for name in _VERDICTS}, "tokens": tokens}
        echo_json(report, accepted=accepted, cases=cases)
    else:
        summary = ", ".join(f"{totals[name]:,} {name}" for name in _VERDICTS if totals[name])
        for line in (*_lines(cases, repeat), *(f"Accepted the rerun of {ref}." for ref in accepted)):
            echo(inert(line))
        echo(f"{count(len(cases), 'run')} at the {level} level: {summary}. {count(tokens, 'token')} spent.")
    if any(_is_regression(case) and case.golden not in accepted for case in cases):
        sys.exit(1)
    sys.exit(2 if totals["error"] or totals["skipped"] else 0)


def _is_regression(case: Case) -> bool:
    """Whether a case fails the eval. One that is also flaky on the old model does not."""
    is_noise = case.baseline is not None and case.baseline.passes < case.baseline.trials
    return case.verdict in ("differs", "unanswered") or (case.verdict == "flaky" and not is_noise)


def _lines(cases: Sequence[Case], repeat: int) -> Iterator[str]:
    for case in cases:
        rate = f"  passes {case.rate}" if repeat > 1 or case.baseline else ""
        yield f"{case.verdict:<10}  {case.golden}{rate}" + (
            f", baseline {case.baseline}" if case.baseline else ""
        )
        yield from (f"    {line}" for line in (*case.why.splitlines(), *_assumed(case)))


def _assumed(case: Case) -> list[str]:
    return list(dict.fromkeys(line for trial in case.trials for line in trial.assumed))


def _accept(evaluation: Evaluation, cases: Sequence[Case]) -> list[str]:
    """Replaces each bundle that differs with a rerun that ran to its end and passed any check."""
    from redrive.store.bundle import export_bundle

    accepted = []
    for golden, case in zip(evaluation.goldens, cases, strict=True):
        runs = (each.run for each in case.trials if each.verdict == "differs" and each.run and each.is_sound)
        if case.verdict == "differs" and golden.is_bundle and (run := next(runs, None)):
            with evaluation.store.open(run) as log:
                export_bundle(log, golden.ref)
            accepted.append(golden.ref)
        elif case.verdict == "differs":
            why = "its rerun failed" if golden.is_bundle else "it is no bundle"
            say(f"nothing was accepted for {golden.ref}: {why}.")
    return accepted


def _write_junit(file: str, cases: Sequence[Case]) -> None:
    from xml.etree import ElementTree

    suite = ElementTree.Element("testsuite", name="redrive eval", tests=str(len(cases)))
    totals = dict.fromkeys(("failure", "error", "skipped"), 0)
    for case in cases:
        seconds = f"{sum(each.model_seconds for each in case.trials):.3f}"
        test = ElementTree.SubElement(
            suite, "testcase", classname="redrive", name=inert(case.golden), time=seconds
        )
        if tag := "failure" if _is_regression(case) else case.verdict if case.verdict in totals else None:
            totals[tag] += 1
            ElementTree.SubElement(test, tag, message=case.verdict).text = "\n".join(
                map(inert, case.why.splitlines())
            )
        if assumed := _assumed(case):
            ElementTree.SubElement(test, "system-out").text = "\n".join(map(inert, assumed))
    suite.attrib |= {
        "failures": str(totals["failure"]),
        "errors": str(totals["error"]),
        "skipped": str(totals["skipped"]),
    }
    ElementTree.ElementTree(suite).write(file, encoding="utf-8", xml_declaration=True)
