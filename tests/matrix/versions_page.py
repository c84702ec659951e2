"""Writes the table of supported versions, from what was installed in the lanes that passed."""

from libraries import ADAPTED, EXERCISED_BY, OPTIONAL, REQUIRED, ROOT
from packaging.version import Version

PAGE = ROOT / "docs" / "versions.md"
BEGIN = "<!-- The table from here on is written by `./dev python tests/matrix`. -->"
END = "<!-- The table ends here. -->"


def table(results):
    """A result has the `date` of its lane's run, its `python`, and the `versions` that it exercised."""
    rows = [("package", "is", "oldest tested", "newest tested"), ("---",) * 4]
    pythons = sorted({result["python"] for result in results}, key=Version)
    for minor in dict.fromkeys(Version(each).release[:2] for each in pythons):
        tested = [each for each in pythons if Version(each).release[:2] == minor]
        rows.append(("Python {}.{}".format(*minor), "an interpreter", tested[0], tested[-1]))
    roles = {}
    for role, names in [
        ("required", REQUIRED),
        ("in an extra", OPTIONAL),
        ("adapted", ADAPTED),
        ("covered by other adapters", EXERCISED_BY),
    ]:
        roles |= {name: role for name in sorted(names) if name not in roles}
    for name, role in roles.items():
        tested = sorted((each["versions"][name] for each in results if name in each["versions"]), key=Version)
        rows.append((name, role, *((tested[0], tested[-1]) if tested else ("none", "none"))))
    dates = " to ".join(dict.fromkeys(pick(each["date"] for each in results) for pick in (min, max)))
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", f"Tested on {dates}."])


def write(results, page=PAGE):
    before, rest = page.read_text(encoding="utf-8").split(BEGIN)
    _, after = rest.split(END)
    page.write_text(f"{before}{BEGIN}\n\n{table(results)}\n\n{END}{after}", encoding="utf-8")
