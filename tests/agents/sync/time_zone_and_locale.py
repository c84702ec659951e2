"""The harness sets TZ and LC_ALL for the recording alone."""

import datetime
import locale
import time

print(time.tzname, datetime.datetime.fromtimestamp(0), time.strftime("%z", time.localtime(0)))
print(locale.setlocale(locale.LC_ALL, ""), locale.getlocale())
