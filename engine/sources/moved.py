"""A run that is replayed in another checkout has that one's path wherever its agent says where it is."""

import re

from redrive.engine.divergence import Alike

_OWN_FRAME = re.compile(
    r'(?m)^[ |]*File "[^"\n]*/redrive/(?:engine|adapters|scheduler)/[^"\n]*", line \d+, in .*\n'
    r"(?:(?: *\|)? {4,}[^ |].*\n)*"
)


class Moved:
    def __init__(self, alike: Alike) -> None:
        self._alike = alike
        # Today's, and the recording's.
        self.folders = ["/", "/"]
        # Set once the move has excused a difference.
        self.note: str | None = None

    def alike(self, recorded: str, now: str) -> bool:
        """Equal but for secrets, redrive's own frames, and today's folder in the recording's place."""
        if self._alike(recorded, now):
            return True
        # A traceback's frames in redrive itself differ from one release to the next.
        recorded, now = _OWN_FRAME.sub("", recorded), _OWN_FRAME.sub("", now)
        if self._alike(recorded, now):
            return True
        folders = self.folders
        if folders[0] == folders[-1] or "/" in folders:
            return False
        either = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
        if not self._alike(*(re.sub(rf"(?:{either})(?![\w-])", "\0", text) for text in (recorded, now))):
            return False
        self.note = f"The agent has {folders[0]} where the recording has its own folder, {folders[-1]}."
        return True
