"""Phrases that reports and messages share."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def call_named(name: str) -> str:
    """A call's name as messages show it. One with a space, as an HTTP request's has, is no function's."""
    return name if " " in name else f"{name}(...)"


def once_more(recorded: int) -> str:
    now, then = ({1: "once", 2: "twice"}.get(each, f"{each} times") for each in (recorded + 1, recorded))
    return f"{now}, and only {then} when recorded"
