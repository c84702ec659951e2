"""Clients with no adapter log in to real servers, and their credentials stay out of the log."""

import base64
import contextlib
import re
import shutil
import zlib
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from redrive.store import codec
from redrive.store.runs import Store
from support.servers import PASSWORD, Certificates, everything_logged, faithful, free_port

# Too short and plain for any search to find.
WEAK = "kettle"
KEY = "sk-proj-" + "Wm4Tq9Zx2Lk7Pv1Rb8Nc5Hd3Gf6Js0YaUe7Ko2Bi9Mz4Xw1Qt6Ly3Vn8Cp5Ar0Dh"


class Mailbox:
    def __init__(self):
        self.letters = []

    async def handle_DATA(self, server, session, envelope):
        self.letters.append(envelope.content)
        return f"250 Queued as {id(envelope)}"


@contextlib.contextmanager
def smtp(files, password):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == password.encode(), handled=False)

    options = {"tls_context": files.for_server(), "authenticator": check, "auth_required": True}
    server = Controller(Mailbox(), "127.0.0.1", free_port(), **options)
    server.start()
    try:
        yield server
    finally:
        server.stop()


MAILER = """
    import os, smtplib, ssl
    from concurrent.futures import ThreadPoolExecutor
    from email.message import EmailMessage
    from email.utils import make_msgid

    def send(way):
        letter = EmailMessage()
        letter["From"], letter["To"] = "shop@example.com", "you@example.com"
        letter["Message-ID"] = make_msgid()
        letter.set_content(f"Your refund is 500 cents, by {way}.")
        with smtplib.SMTP("localhost", int(os.environ["PORT"])) as line:
            line.starttls(context=ssl.create_default_context(cafile=os.environ["AUTHORITY"]))
            line.ehlo()
            line.user, line.password = "shop", os.environ["SMTP_PASSWORD"]
            print(line.auth(way, getattr(line, f"auth_{way.lower()}"), initial_response_ok=way == "PLAIN"))
            line.send_message(letter)

    with ThreadPoolExecutor() as pool:
        list(pool.map(send, ["PLAIN", "LOGIN"]))
"""


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("password", [PASSWORD, WEAK])
def test_mail_is_sent_once_and_a_changed_letter_diverges(project, tmp_path, password):
    project.write("agent.py", MAILER)
    files = Certificates(tmp_path)
    with smtp(files, password) as server:
        env = {"PORT": str(server.port), "AUTHORITY": str(files.authority), "SMTP_PASSWORD": password}
        recorded = project.redrive("record", "agent.py", env=env)
        faithful(project, recorded)
        assert len(server.handler.letters) == 2
    faithful(project, recorded)
    logged = everything_logged(project)
    spellings = (
        password,
        *(base64.b64encode(f"{each}{password}".encode()).decode() for each in ("", "\0shop\0")),
    )
    assert "500 cents" in logged and not [each for each in spellings if each in logged]
    project.edit("agent.py", "500", "900")
    report = project.redrive("replay", "last", expect=1).stderr
    assert "send" in report and "900 cents" in report


LOGINS = {
    "redis": [b"*3\r\n$4\r\nAUTH\r\n$4\r\nshop\r\n$6\r\nkettle\r\n*1\r\n$4\r\nPING\r\n"],
    "pop3": [b"USER shop\r\n", b"PASS kettle\r\n"],
    "imap": [b'a001 LOGIN shop "kettle"\r\n'],
    "postgres": [b"p\0\0\0\x0bkettle\0"],
    "mqtt": [b"\x10\x1a\0\x04MQTT\x04\xc2\0\x3c\0\0\0\x04shop\0\x06kettle"],
    "amqp": [b"\x01\0\0\0\0\0\x20\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0\x0c\0shop\0kettle"],
    "after a prompt": [b"say " + b"\x0a8.0.1\0".hex().encode() + b"\n", None, b"kettle\n"],
}


@pytest.mark.parametrize("sends", LOGINS.values(), ids=LOGINS)
def test_a_login_is_known_by_its_form(project, lines, sends):
    project.write(
        "agent.py",
        f"""
        import os, socket
        with socket.create_connection(("127.0.0.1", int(os.environ["TCP"]))) as line:
            for data in {[each and each.hex() for each in sends]}:
                line.sendall(bytes.fromhex(data)) if data else line.recv(100)
        """,
    )
    with lines.running():
        recorded = project.redrive("record", "agent.py", env=lines.env)
    faithful(project, recorded)
    sent = [each["args"] for each in project.events() if each.get("effect") == "write"]
    assert "[login]" in str(sent) and WEAK not in str(sent)


@pytest.mark.parametrize("sender", ["login", "library.send_with_auth"])
def test_what_only_looks_like_a_login_is_compared(project, lines, tmp_path, sender):
    project.write(tmp_path / "site-packages/library.py", "def send_with_auth(line, data): line.sendall(data)")
    project.write(
        "agent.py",
        f"""
        import os, socket, library

        def login(line, data):
            line.sendall(data)

        with socket.create_connection(("127.0.0.1", int(os.environ["TCP"]))) as line:
            line.sendall(b"say " + b"+ OK\\r".hex().encode() + b"\\n")
            line.recv(100)
            {sender}(line, b"pay 500")
        """,
    )
    env = {"PYTHONPATH": str(tmp_path / "site-packages")}
    with lines.running():
        project.redrive("record", "agent.py", env=lines.env | env)
    project.edit("agent.py", "500", "900")
    assert "pay 900" in project.redrive("replay", "last", env=env, expect=1).stderr


def test_a_key_that_is_sent_and_received_in_pieces_is_hidden(project, lines):
    project.write(
        "agent.py",
        """
        import os, socket
        key = os.environ["OPENAI_API_KEY"]
        with socket.create_connection(("127.0.0.1", int(os.environ["TCP"]))) as line:
            for piece in ("use " + key[:11], key[11:30], key[30:] + " please\\n"):
                line.sendall(piece.encode())
            line.recv(100)
        """,
    )
    project.write(
        "hearing.py",
        """
        import os, socket, sys
        with socket.create_connection(("127.0.0.1", int(os.environ["TCP"]))) as line:
            line.sendall(b"say " + os.environ["WORDS"].encode() + b"\\n")
            text = b""
            while not text.endswith(b"\\n"):
                text += line.recv(16)
            print(text.split()[-1])
        """,
    )
    with lines.running():
        env = lines.env | {"OPENAI_API_KEY": KEY, "WORDS": f"take {KEY} now".encode().hex()}
        project.redrive("record", "--id", "sent", "agent.py", env=env)
        project.redrive("record", "--id", "heard", "hearing.py", env=env | {"OPENAI_API_KEY": ""})
    for run in ("sent", "heard"):
        assert not [at for at in range(22, 60) if KEY[at : at + 6] in everything_logged(project, run)], run
        project.redrive("replay", run)


def everything_inflated(project):
    """The bytes of all that a run's sockets received, and what they hold if they are compressed frames."""
    with Store(project.store).open("last") as log:
        values = [codec.decode(each.value) for each in log.events() if each.kind == "result" and each.value]
    for data in (each for each in values if type(each) is bytes):
        yield data
        for start in range(2, 9):
            with contextlib.suppress(zlib.error):
                yield zlib.decompressobj(-15).decompress(data[start:])


@pytest.mark.parametrize("compression", [None, "deflate"])
def test_a_key_in_a_masked_frame_is_found(project, compression):
    shutil.copy(Path(__file__).with_name("agents") / "serves_websockets.py", project.folder)
    recorded = project.redrive("record", "serves_websockets.py", compression or "", KEY[::-1])
    assert recorded.stdout == "hello\n2\n"
    assert not [each for each in everything_inflated(project) if KEY.encode() in each]
    assert b"hello" in b"".join(everything_inflated(project)) and KEY not in everything_logged(project)
    assert ("a compressed message held a secret" in recorded.stderr) == bool(compression)


DRIVERS = {
    "postgres": """
        import pg8000.native
        db = pg8000.native.Connection("agent", "127.0.0.1", "postgres", PORT, PASSWORD, ssl_context=context)
        print(db.run("select random()"))
        db.close()
    """,
    "mariadb": """
        import pymysql
        with pymysql.connect(host="127.0.0.1", port=PORT, user="agent", password=PASSWORD, ssl=context) as db:
            db.query("select rand()")
            print(db._result.rows)
    """,
}


@pytest.mark.parametrize("name", DRIVERS)
def test_a_driver_that_answers_a_challenge_replays_without_its_password(project, request, name):
    server = request.getfixturevalue(name)
    opening = f"""
        import os, ssl
        PORT, PASSWORD = {server.port}, os.environ["DB_PASSWORD"]
        context = ssl.create_default_context(cafile={str(server.certificates.authority)!r})
    """
    project.write("agent.py", opening + DRIVERS[name])
    with server.running():
        recorded = project.redrive("record", "agent.py", env={"DB_PASSWORD": PASSWORD})
    faithful(project, recorded)
    assert "0." in recorded.stdout and PASSWORD not in everything_logged(project)
    proofs = re.findall(rb"v=([\w+/]{43})=", b"".join(everything_inflated(project)))
    assert proofs == ([b"A" * 43] if name == "postgres" else [])
