"""A child's group is ended by its id, which on replay is nobody's. [edit SIGTERM -> SIGKILL]"""

import os
import signal
import subprocess

import trio

child = subprocess.Popen(["sleep", "5"], start_new_session=True)
os.killpg(os.getpgid(child.pid), signal.SIGTERM)
print(child.wait())
print(trio.run(trio.to_thread.run_sync, subprocess.run, ["true"]))
