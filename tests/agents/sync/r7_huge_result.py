"""R7: five million characters all come back. [varies]"""

import hashlib
import os

import kit

import redrive


@redrive.tool(effect="read")
def dump():
    kit.touch()
    return os.urandom(2_500_000).hex()


text = dump()
print(len(text), hashlib.sha256(text.encode()).hexdigest())
