"""The date is a read of the clock, also where it has a native way of its own. [varies]"""

import datetime

import redrive

today = datetime.date.today
print(today(), datetime.datetime.today(), redrive.value("checked", int))
