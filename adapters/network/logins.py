"""Leaves the login of a network protocol out of the log.

A search for secrets would miss a password that is short, hashed or the answer to a challenge, and a replay,
which has only a placeholder, would send other bytes. So a login is neither logged nor compared. It is known
by the library function that sends it, by its form, or by the server's prompt for it.
"""

import re
import sys
from types import FrameType

from redrive.adapters.network import scram
from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler.origins import is_users_frame

WITHHELD = b"[login]"

# Only how a name begins counts: a function such as `send_with_auth` does more than log in.
_FUNCTION = re.compile(
    r"(?i)_*(do_|handle_|perform_|request_|try_)?(login|auth|authenticat(e|ion)|sasl|scram|apop|pass(?=_$))(_|$)"
)
# Commands that may share a send with others. Group 1 stays.
_COMMANDS = (
    # Redis
    re.compile(rb"(?i)(\$4\r\nAUTH\r\n)(?:\$\d+\r\n[^\r]*\r\n){1,2}"),
    # SMTP, POP3, FTP, NNTP, IRC and IMAP
    re.compile(rb"(?m)^((?:AUTH|PASS|APOP|AUTHINFO PASS|\w{1,12} (?:LOGIN|AUTHENTICATE)) )[^\r\n]+(?=\r\n)"),
)
# Commands that may follow a greeting. Later, the same words are more likely to be part of a message.
_EARLY_SENDS = 8
_MESSAGE = re.compile(
    rb"p\0\0..(?!\0)"  # PostgreSQL
    rb"|\x10.{1,4}\0(\x04MQTT|\x06MQIsdp)"
    rb"|\x01\0\0....\0\x0a\0[\x0b\x15]"  # AMQP
    rb"|.{12}\xdd\x07\0\0.{10}sasl(Start|Continue)\0",  # MongoDB
    re.DOTALL,
)
# In SMTP, IMAP and POP3, once a login has begun.
_GO_ON = re.compile(rb"(334|\+)( [\w+/=]*)?\r\n\Z")
_PROMPT = re.compile(
    rb"\x05\x02\Z"  # SOCKS
    rb"|(...\0)?\x0a\d+\.\d+\.[ -~]+\0"  # MySQL's greeting
    rb"|(....)?\xfe\w+_password\0",  # MySQL's second try
    re.DOTALL,
)


def _is_in_a_login() -> bool:
    """Whether a library is logging in. A function of the user's may have such a name, and do much more."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users_frame(frame):
        if _FUNCTION.match(frame.f_code.co_name):
            return True
        frame = frame.f_back
    return False


class Logins:
    """Follows one connection, and gives the log's copy of what passes."""

    def __init__(self) -> None:
        self._sends = 0
        self._is_prompted = self._is_challenged = self._is_logging_in = False

    def sent(self, data: bytes) -> bytes:
        if not data:
            return data
        self._sends += 1
        is_early, is_prompted, self._is_prompted = self._sends <= _EARLY_SENDS, self._is_prompted, False
        self._is_logging_in = _is_in_a_login() or (is_early and (is_prompted or bool(_MESSAGE.match(data))))
        if self._is_logging_in:
            return WITHHELD
        for command in _COMMANDS if is_early else _COMMANDS[:1]:
            data, count = command.subn(lambda found: found[1] + WITHHELD, data)
            self._is_logging_in |= count > 0
        return data

    def heard(self, data: bytes, run: ActiveRun) -> None:
        """Called as the agent, with all that it receives."""
        if self._sends < _EARLY_SENDS:
            is_challenge = scram.note_challenge(run, data)
            self._is_challenged |= is_challenge
            self._is_prompted |= is_challenge or bool(
                _PROMPT.match(data) or (self._is_logging_in and _GO_ON.match(data))
            )

    def received(self, data: bytes) -> bytes:
        return scram.without_proof(data) if self._is_challenged and self._is_logging_in else data
