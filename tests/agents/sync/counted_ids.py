"""Ids that keep a counter for the whole process, drawn by the agent and its tools. [varies] [since 3.14]"""

import uuid

import redrive

draw = redrive.tool(lambda: [str(uuid.uuid6()), str(uuid.uuid7())], name="draw")
for _ in range(50):
    print(uuid.uuid6(), uuid.uuid7(), uuid.uuid8(), draw())
