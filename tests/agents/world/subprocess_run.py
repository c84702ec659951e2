"""Commands run once, and what they print is replayed. [edit "one" -> "two"]"""

import contextlib
import io
import os
import subprocess
import sys

print("before", flush=True)
print(subprocess.run("echo started >> ledger.txt; echo inherited", shell=True), flush=True)
print(subprocess.check_output([sys.executable, "-c", "print(input().upper())"], input="one", text=True))
sys.stdout.flush()
print(os.system("echo system; echo again >> ledger.txt; exit 3"), os.popen("echo piped").read(), flush=True)
print(subprocess.call(["echo", "called"], stdout=sys.stdout), subprocess.getoutput("echo got"))
sys.stdout.flush()
with contextlib.redirect_stdout(io.StringIO()) as own:
    os.system("echo past the redirection")
print(repr(own.getvalue()))
for command, options in (
    (["sh", "-c", "echo oops >&2; exit 2"], {"check": True, "capture_output": True}),
    (["sleep", "5"], {"timeout": 0.05}),
    (["no-such-program"], {}),
):
    try:
        subprocess.run(command, **options)
    except (subprocess.SubprocessError, OSError) as error:
        print(type(error), getattr(error, "stderr", error))
