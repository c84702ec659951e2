"""`redrive replay`."""

import os
from typing import Any

from redrive._api.replay import replay_log, replay_options
from redrive.adapters.install import install
from redrive.cli.terminal import say, say_late
from redrive.engine.guard import notices
from redrive.engine.processes import guarded
from redrive.store.log import Log


def replay(log: Log, ref: str, store: str | None, **flags: Any) -> int:
    install()
    guarded.enter(say=say_late)
    name = ref if os.path.isfile(ref) else log.id
    options = replay_options(name, store, owns_process=True, shows_yields=True, **flags)
    verdict = replay_log(log, options)
    if verdict.failure:
        say(str(verdict), prefix="")
    else:
        say(str(verdict))
    notices.late = say_late
    return int(verdict.failure is not None)
