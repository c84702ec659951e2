"""A run that is replayed in another checkout has that one's path wherever its agent says where it is."""

import re

from redrive.engine.credentials import alike


class Moved:
    def __init__(self) -> None:
        # Today's, and the recording's.
        self.folders = ["/", "/"]
        # Set once the move has excused a difference.
        self.note: str | None = None

    def alike(self, recorded: str, now: str) -> bool:
        """Equal but for secrets, and for today's folder in the recording's place."""
        if alike(recorded, now):
            return True
        folders = self.folders
        if folders[0] == folders[-1] or "/" in folders:
            return False
        either = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
        if not alike(*(re.sub(rf"(?:{either})(?![\w-])", "\0", text) for text in (recorded, now))):
            return False
        self.note = f"The agent has {folders[0]} where the recording has its own folder, {folders[-1]}."
        return True
