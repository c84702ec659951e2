"""`redrive diff`: prints the first difference between two runs."""

import sys
from typing import Any

import click

from redrive.cli.options import check_option, ignore_option, json_option, level_option, store_option
from redrive.cli.terminal import echo, echo_json, inert


@click.command()
@click.argument("a")
@click.argument("b")
@store_option
@level_option
@ignore_option
@check_option
@json_option
def diff(a: str, b: str, store: str | None, as_json: bool, **options: Any) -> None:
    from redrive._api.compare import compare

    comparison = compare(a, b, store=store, **options)
    if as_json:
        echo_json(comparison)
    else:
        for line in comparison._lines():
            echo(inert(line))
    sys.exit(int(not comparison.same))
