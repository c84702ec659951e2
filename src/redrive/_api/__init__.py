"""The public functions that run, replay or compare agents, in a module for each.

They read the settings, find the run, and hand it to the engine. The command line calls the same code. Start
with `record` and `replay`.
"""

import importlib

from redrive.engine.logs import history

history.timeline_as_html = lambda log: importlib.import_module("redrive._describe.notebook").as_html(log)
