"""The agent shows a tool's traceback to its model. [varies]"""

import traceback

import kit

import redrive


def parse(text):
    try:
        return {}[text]
    except KeyError:
        return 1 + int(text) * 2


@redrive.tool
def run(text):
    kit.touch()
    return parse(text)


try:
    run("x")
except ValueError:
    print(kit.lookup(traceback.format_exc()))
