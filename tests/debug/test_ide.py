"""An IDE's debugger stops and steps a replay. The test is the IDE, and speaks its protocol to debugpy."""

import itertools
import json
import subprocess


class Ide:
    def __init__(self, adapter):
        self._adapter, self._numbers, self.printed = adapter, itertools.count(1), ""

    def send(self, command, **arguments):
        body = json.dumps(
            {"seq": next(self._numbers), "type": "request", "command": command, "arguments": arguments}
        )
        self._adapter.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self._adapter.stdin.flush()

    def until(self, *names):
        while True:
            size = int(self._adapter.stdout.readline().split()[1])
            message = json.loads(self._adapter.stdout.read(size + 2))
            if message.get("event") == "output":
                self.printed += message["body"]["output"]
            if message.get("event", message.get("command")) in names:
                return message.get("body")

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.until(command)


def test_debugpy(shop):
    shop.write("replay.py", "import redrive\nprint('notes:', redrive.replay('on_threads').notes)")
    binary = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL, "encoding": None, "errors": None}
    with shop.start("-m", "debugpy.adapter", **binary) as adapter:
        try:
            ide, seen = Ide(adapter), []
            ide.ask("initialize", adapterID="test")
            ide.send("launch", program="replay.py", cwd=str(shop.folder), console="internalConsole")
            ide.until("initialized")
            source = {"path": str(shop.folder / "on_threads.py")}
            ide.ask("setBreakpoints", source=source, breakpoints=[{"line": 31, "condition": "item == 'jam'"}])
            ide.send("configurationDone")
            for expression, then in (("item", "next"), ("cents > 0", "continue")):
                thread = ide.until("stopped")["threadId"]
                frame = ide.ask("stackTrace", threadId=thread)["stackFrames"][0]
                seen.append(
                    (frame["line"], ide.ask("evaluate", expression=expression, frameId=frame["id"])["result"])
                )
                ide.send(then, threadId=thread)
            assert ide.until("exited")["exitCode"] == 0, ide.printed
            ide.until("terminated")
            ide.ask("disconnect")
        finally:
            adapter.kill()
    assert seen == [(31, "'jam'"), (32, "True")]
    assert "notes: []" in ide.printed and "WARNING" not in ide.printed
