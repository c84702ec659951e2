"""Writes the table of supported versions, from what was installed in the lanes that passed."""

import itertools

from libraries import ADAPTED, EXERCISED_BY, OPTIONAL, REQUIRED, ROOT
from packaging.version import Version

PAGE = ROOT / "docs" / "limits.md"
BEGIN = "<!-- The table from here on is written by `./dev python tests/matrix`. -->"
END = "<!-- The table ends here. -->"


def span(versions):
    """The oldest and the newest of these versions, as a range."""
    tested = sorted(versions, key=Version)
    return "\N{EN DASH}".join(dict.fromkeys((tested[0], tested[-1]))) if tested else "none"


def table(results):
    """A result has the `date` of its lane's run, its `python`, and the `versions` that it exercised."""
    pythons = sorted({result["python"] for result in results}, key=Version)
    by_minor = itertools.groupby(pythons, key=lambda python: Version(python).release[:2])
    rows = [("role", "versions"), ("---", "---"), ("Python", ", ".join(span(each) for _, each in by_minor))]
    listed = set()
    for role, names in [
        ("required", REQUIRED),
        ("in an extra", OPTIONAL),
        ("adapted", ADAPTED),
        ("covered by other adapters", EXERCISED_BY),
    ]:
        packages = [
            f"{name} {span(each['versions'][name] for each in results if name in each['versions'])}"
            for name in sorted(set(names) - listed)
        ]
        rows.append((role, ", ".join(packages)))
        listed.update(names)
    dates = " to ".join(dict.fromkeys(pick(each["date"] for each in results) for pick in (min, max)))
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", f"Tested on {dates}."])


def write(results, page=PAGE):
    before, rest = page.read_text(encoding="utf-8").split(BEGIN)
    _, after = rest.split(END)
    page.write_text(f"{before}{BEGIN}\n\n{table(results)}\n\n{END}{after}", encoding="utf-8")
