"""The page as one file: the modules and styles of static/, under a policy that allows nothing else."""

import base64
import functools
import hashlib
import re
from importlib import resources

_STATIC = resources.files("redrive._viewer") / "static"
# The only forms of import and export that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


@functools.cache
def _script() -> str:
    """A file cannot import from itself, so each module becomes a function, after those that it needs."""
    linked: dict[str, str] = {}

    def link(name: str) -> None:
        if name not in linked:
            source = _read(name)
            for _, needed in _IMPORT.findall(source):
                link(needed)
            exports = ", ".join(export for _, export in _EXPORT.findall(source))
            inside = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
            linked[name] = f'modules["{name}"] = (() => {{\n{inside}return {{ {exports} }};\n}})();\n'

    link("main.js")
    return "\nconst modules = {};\n" + "".join(linked.values())


@functools.cache
def _style() -> str:
    return "".join(
        _read(name) for name in sorted(each.name for each in _STATIC.iterdir()) if name.endswith(".css")
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def policy(*, connects: bool) -> str:
    """With trusted types required and none allowed, the browser refuses to parse any string as markup."""
    rules = [
        "default-src 'none'",
        f"script-src {_hash(_script())}",
        f"style-src {_hash(_style())}",
        "img-src data:",
        *["connect-src 'self'"] * connects,
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    ]
    return "; ".join(rules)


def frame(*, connects: bool) -> tuple[str, str]:
    """What comes before an exported run's data, and what comes after."""
    page = _read("page.html").replace("{policy}", policy(connects=connects))
    before, _, after = page.partition("{data}")
    return before.replace("{style}", _style()), after.replace("{script}", _script())
