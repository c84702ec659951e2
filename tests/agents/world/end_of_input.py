"""Standard input has nothing in it. [edit "Name? " -> "Who? "]"""

import io
import sys

try:
    input("Name? ")
except EOFError as error:
    print(error)
print(list(sys.stdin), sys.stdin.buffer.read(), sys.stdin.isatty(), isinstance(sys.stdin, io.TextIOBase))
sys.stdin = io.StringIO("its own\nstate\n")
print(input(), sys.stdin.read())
