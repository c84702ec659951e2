"""A generator yields a key a few characters at a time."""

import os

import kit

import redrive


@redrive.model("parrot")
def complete(prompt, size):
    for start in range(0, len(prompt), size):
        yield prompt[start : start + size]


key = os.environ["OPENAI_API_KEY"]
for size in (1, 5, 16):
    print(kit.pay("".join(complete(f"a sk- b {key} c", size))).split()[-1])
