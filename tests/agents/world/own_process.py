"""The process's id and the machine's state come back as they were, and an alarm rings once. [varies]"""

import logging
import os
import resource
import shutil
import signal
import socket
import time
from pathlib import Path


def ring(number, frame):
    raise TimeoutError


Path(f"state.{os.getpid()}").write_text("saved")
os.replace(f"state.{os.getpid()}", "state")
os.kill(os.getpid(), 0)
print(os.getpid(), os.getloadavg(), shutil.disk_usage("."))
print(logging.makeLogRecord({}).process, resource.getrusage(resource.RUSAGE_SELF).ru_utime)
print(socket.getaddrinfo("localhost", 80))
signal.signal(signal.SIGALRM, ring)
signal.setitimer(signal.ITIMER_REAL, 0.05)
try:
    time.sleep(60)
except TimeoutError:
    print("rang")
# Longer than the alarm, and no shorter on replay.
sum(range(10_000_000))
