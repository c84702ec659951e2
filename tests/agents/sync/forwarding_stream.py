"""What the agent prints through a stream of its own is compared. [edit "done" -> "over"]"""

import sys

import kit


class Tee:
    def __init__(self, *streams):
        self.streams = streams

    def write(self, text):
        for stream in self.streams:
            stream.write(text)
            stream.flush()

    def flush(self):
        pass


with open("transcript.txt", "w") as transcript:
    screen, sys.stdout = sys.stdout, Tee(sys.stdout, transcript)
    print(kit.pay(1))
    print("done")
    sys.stdout = screen
