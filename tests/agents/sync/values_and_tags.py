"""`redrive.value`, also when it raises. [varies]"""

import os

import kit

import redrive


def flag():
    kit.touch()
    return {"variant": kit.token()}


redrive.tag("customer", 17)
print(redrive.value("flag", flag))
try:
    redrive.value("missing", lambda: os.listdir("no such folder"))
except FileNotFoundError as error:
    print(error)
