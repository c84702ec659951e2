"""A request whose credential the app checks replays, though the log has neither that nor the app's key."""

import pytest

from support.hosted import HEADER, everything_in, hosted, replayed

KEY, PASSWORD = "made-up-signing-key-5b1e7c90d3a84f26b0c4", "made-up-Cust0mer-passw0rd"
# By library: how it makes a credential, and how it checks the one that a request has.
LIBRARIES = {
    "hmac": ("hmac.digest(KEY.encode(), b'ann', 'sha256').hex()", "hmac.compare_digest(given, make())"),
    "jwt": ("jwt.encode({'sub': 'ann'}, KEY)", "jwt.decode(given, KEY, ['HS256'])['sub'] == 'ann'"),
    "jose.jwt": ("jose.jwt.encode({'sub': 'ann'}, KEY)", "jose.jwt.decode(given, KEY)['sub'] == 'ann'"),
    "itsdangerous": (
        "itsdangerous.TimestampSigner(KEY).sign('ann').decode()",
        "itsdangerous.TimestampSigner(KEY).unsign(given, max_age=600) == b'ann'",
    ),
    "bcrypt": (
        "bcrypt.hashpw(WORD.encode(), bcrypt.gensalt(4)).decode()",
        "bcrypt.checkpw(WORD.encode(), given.encode())",
    ),
    "argon2": ("argon2.PasswordHasher(1, 64).hash(WORD)", "argon2.PasswordHasher().verify(given, WORD)"),
    "pwdlib": (
        "pwdlib.PasswordHash.recommended().hash(WORD)",
        "pwdlib.PasswordHash.recommended().verify(WORD, given)",
    ),
    "passlib.context": (
        "passlib.context.CryptContext(['pbkdf2_sha256']).hash(WORD)",
        "passlib.context.CryptContext(['pbkdf2_sha256']).verify(WORD, given)",
    ),
}
APP = """
    import os, {library}
    KEY, WORD = os.environ["SIGNING_KEY"], os.environ["SHOP_PASSWORD"]

    def make():
        return {make}

    def app(environ, start_response):
        given = environ.get("HTTP_X_API_KEY")
        start_response("200 OK", [] if given else [("x-api-key", make())])
        return [str(given and {check}).encode()]
"""


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_outcome_of_a_check_is_logged(project, library):
    pytest.importorskip(library)
    project.write(
        "shop.py", APP.format(library=library, make=LIBRARIES[library][0], check=LIBRARIES[library][1])
    )
    command, env = (
        "redrive serve gunicorn shop:app -b 127.0.0.1:{port}",
        {"SIGNING_KEY": KEY, "SHOP_PASSWORD": PASSWORD},
    )
    with hosted(project, command, env) as server, server.client() as client:
        issued = client.get("/")
        used = client.get("/", headers={"x-api-key": (credential := issued.headers["x-api-key"])})
    assert used.text == "True"
    for response in (issued, used):
        assert replayed(project, response.headers[HEADER]) == response.text
        logged = everything_in(project, response.headers[HEADER])
        assert not [each for each in (KEY, PASSWORD, credential[-20:]) if each in logged]
