"""Versions of the rules by which a run is recorded. A replay follows those that its start event names."""

from typing import Final

# What is captured of files, variables, output, requests' bodies and a script's exit: see `Since`.
CAPTURE_RULES = 5
# 1 if what is logged by its type has its state or its origin beside it.
VALUE_RULES = 1
# The start event's `effects`. Under 0 a guessed read was sent before it was on disk, and an SQLite database
# in memory reached files unseen and read the clock anew within a statement.
EFFECT_RULES = 1


class Since:
    """The version of the capture rules that brought each behaviour: `run.capture_rules >= Since.X`."""

    # A script's exit handlers, finalizers and last flushes are part of the run.
    SCRIPT_EXIT: Final = 2
    # Printing to a redirected stream is ordered with the rest of the output.
    REDIRECTED_OUTPUT: Final = 2
    # Files are captured however they are reached: by descriptor, by opener or as a package's data.
    ALL_FILE_ACCESS: Final = 2
    # A request's body is sent while it is read.
    STREAMED_REQUESTS: Final = 2
    # Secrets are taken out of reads' names, requests' bodies and compressed writes, and are sought across
    # the pieces of a stream.
    SECRETS_IN_PIECES: Final = 3
    # Of a copy of the environment or a file of variables, only the values that are used are logged.
    ONLY_USED_VARIABLES: Final = 3
    # `file` marks say how much of a file opened by descriptor was logged.
    DESCRIPTOR_MARKS: Final = 3
    # Sockets are captured, and clients such as Redis's and SQLAlchemy above their pools. So are memory
    # maps, and what a library reads as it is imported.
    REAL_STACKS: Final = 4
    # Celery is captured at its tasks, and Django's queries above their connection.
    HOSTED_APPS: Final = 5
