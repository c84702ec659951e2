"""A generator takes values, is thrown into, returns, and is closed."""

import kit

import redrive


@redrive.tool
def doubler():
    kit.touch()
    value = 0
    while value < 10:
        try:
            value = 2 * (yield value)
        except KeyError:
            value = -1
    return "enough"


stream = doubler()
print(next(stream), stream.send(2), stream.throw(KeyError()))
try:
    stream.send(9)
except StopIteration as stop:
    print(stop.value)
for value in doubler():
    print(value)
    break
