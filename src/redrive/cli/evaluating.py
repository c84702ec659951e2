"""`redrive eval`."""

import collections
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import attrs

from redrive._compare.comparison import Level
from redrive._evals.evaluation import Case, Evaluation
from redrive._evals.goldens import goldens
from redrive._settings import settings
from redrive._workers.executors import executor_for
from redrive.cli.terminal import echo, inert, progress_bar, say
from redrive.engine.events.wording import count
from redrive.store.bundle import export_bundle
from redrive.store.errors import RedriveError

_VERDICTS = ("same", "differs", "flaky", "unanswered", "error", "skipped")


def evaluate(
    store: str | None,
    *,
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
) -> int:
    if junit and not Path(junit).parent.is_dir():
        raise RedriveError(f"{junit} cannot be written: there is no folder {Path(junit).parent}.")
    if changes["models"] == "recorded" and (changes["model"] or changes["param"]):
        raise RedriveError("With --models recorded no model is asked, so --model and --param change nothing.")
    opened = settings(store).store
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
        echo(json.dumps(report | {"accepted": accepted, "cases": list(map(attrs.asdict, cases))}))
    else:
        summary = ", ".join(f"{totals[name]:,} {name}" for name in _VERDICTS if totals[name])
        for line in (*_lines(cases, repeat), *(f"Accepted the rerun of {ref}." for ref in accepted)):
            echo(inert(line))
        echo(f"{count(len(cases), 'run')} at the {level} level: {summary}. {count(tokens, 'token')} spent.")
    if any(_is_regression(case) and case.golden not in accepted for case in cases):
        return 1
    return 2 if totals["error"] or totals["skipped"] else 0


def _is_regression(case: Case) -> bool:
    """What also fails now and then on the old model is not the new one's doing."""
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
    """Only a rerun that ran to its end, and passed any check, can be a golden run."""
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
