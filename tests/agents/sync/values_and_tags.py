"""`redrive.value`, also when it raises. [varies]"""

import kit

import redrive


def flag():
    kit.touch()
    return {"variant": kit.token()}


redrive.tag("customer", 17)
print(redrive.value("flag", flag))
try:
    redrive.value("missing", lambda: open("no such file").read())
except FileNotFoundError as error:
    print(error)
