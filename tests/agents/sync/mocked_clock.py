"""A mock of `time.time` reaches the same functions as it does unrecorded."""

import datetime
import time
from unittest import mock

today = datetime.date.today
with mock.patch("time.time", return_value=86400.0 * 366):
    dates = [today(), datetime.date.today(), datetime.datetime.today(), datetime.datetime.now()]
    texts = [*dates, time.gmtime().tm_year, time.localtime().tm_year, time.ctime(), time.strftime("%Y")]
print(["1971" in str(text).replace("-", " ").split() for text in texts])
