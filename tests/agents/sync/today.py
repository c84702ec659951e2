"""The date is a read of the clock, also where it has a native way of its own. [varies]"""

import datetime
from unittest import mock

import redrive

today = datetime.date.today
with mock.patch("time.time", return_value=86400.0 * 366):
    assert today().year == datetime.date.today().year == 1971
print(today(), datetime.datetime.today(), redrive.value("checked", int))
