"""Every clock. [erratic]"""

import dataclasses
import datetime
import os
import time
from time import time as early


@dataclasses.dataclass
class Note:
    made: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)
    clock = time.monotonic


for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time"):
    print(getattr(time, name)(), getattr(time, f"{name}_ns")())
print(time.clock_gettime(time.CLOCK_REALTIME), time.clock_gettime_ns(time.CLOCK_MONOTONIC), os.times())
print(time.gmtime(), time.localtime(), time.ctime(), time.asctime(), time.strftime("%c"), early())
print(datetime.datetime.now(), datetime.datetime.now(datetime.UTC), datetime.datetime.utcnow())
print(datetime.datetime.today(), datetime.date.today(), Note(), Note().clock())
