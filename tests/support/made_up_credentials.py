"""Made-up credentials in many forms. They are drawn when a test runs, so none is in this file."""

import base64
import hashlib
import json
import re
import string
import textwrap
from typing import NamedTuple

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "h": "0123456789abcdef",
    "u": string.ascii_uppercase + "234567",
    "l": string.ascii_letters,
    "b": string.ascii_letters + string.digits + "+/",
    "w": string.ascii_letters + string.digits + "-_",
}
BEGIN, END = "-----BEGIN %s KEY-----", "-----END %s KEY-----"


class Credential(NamedTuple):
    name: str
    text: str
    # What must be in no log: the secret itself, or each line of it.
    parts: list[str]


# In a template, «a40» is a secret of 40 characters from the alphabet "a", «p» a short password,
# «P» one with punctuation, and ⟦a8⟧ something that is no secret.
TEMPLATES = {
    "OpenAI": "sk-proj-«w120»",
    "Anthropic": "sk-ant-api03-«w93»AA",
    "GitHub": "ghp_«a36»",
    "GitHub, fine-grained": "github_pat_«a22»_«a59»",
    "GitLab": "glpat-«a20»",
    "Slack": "xoxb-1234567890123-1234567890123-«a24»",
    "Slack app": "xapp-1-A01234ABCDE-1234567890123-«h64»",
    "Stripe": "sk_live_«a24»",
    "Stripe webhook": "whsec_«a32»",
    "Google API": "AIza«a35»",
    "Google OAuth": "ya29.«w100»",
    "Google client": "GOCSPX-«a28»",
    "Google refresh": "1//0«w90»",
    "Hugging Face": "hf_«l34»",
    "Groq": "gsk_«a52»",
    "npm": "npm_«a36»",
    "PyPI": "pypi-«a16»«w90»",
    "SendGrid": "SG.«a22».«a43»",
    "Twilio": "SK«h32»",
    "Mailgun": "key-«h32»",
    "Shopify": "shpat_«h32»",
    "DigitalOcean": "dop_v1_«h64»",
    "Databricks": "dapi«h32»",
    "Vault": "hvs.«a95»",
    "Doppler": "dp.pt.«a43»",
    "age": "AGE-SECRET-KEY-1«u58»",
    "Notion": "ntn_12345678901«a35»",
    "Airtable": "pat«a14».«h64»",
    "Terraform": "⟦a14⟧.atlasv1.«a67»",
    "Azure client": "Zx48Q~«a34»",
    "Discord bot": "MTE⟦a23⟧.G⟦a5⟧.«a38»",
    "Telegram": "1234567890:AA«a33»",
    "JWT": "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiIxNyIsImV4cCI6MTgwMDAwMDAwMH0.«w43»",
    "AWS pair": "Access key ID,Secret access key\nAKIA«u16»,«b40»",
    "AWS credentials file": "[default]\naws_access_key_id = ASIA«u16»\naws_secret_access_key = «b40»\n"
    "aws_session_token = «b300»",
    "STS reply": "<Credentials><SecretAccessKey>«b40»</SecretAccessKey><SessionToken>«b700»</SessionToken>",
    "Secrets Manager": '{"ARN": "arn:aws:secretsmanager:x:1:secret:db-Ab12Cd", "SecretString": "«a24»"}',
    "Secrets Manager, JSON": r'{"SecretString": "{\"password\":\"«p»\",\"stripe\":\"«a24»\"}"}',
    "Parameter Store": '{"Parameter": {"Name": "/prod/db/password", "Value": "«P»"}}',
    "SecureString": '{"Parameter": {"Name": "/prod/db", "Type": "SecureString", "Value": "«p»"}}',
    "Key Vault": '{"value": "«p»", "id": "https://shop.vault.azure.net/secrets/db/1"}',
    "Vault reply": '{"lease_duration": 0, "data": {"data": {"host": "db", "stripe": "«a24»"}}}',
    "presigned URL": "https://b.s3.test/a.pdf?X-Amz-Expires=60&X-Amz-Signature=«h64»",
    "Azure SAS": "https://a.blob.test/c?sv=2024-01-01&sig=«a43»%3D",
    "Azure storage": "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=«b86»==;EndpointSuffix=test",
    "ODBC": "Driver={SQL};Server=db;Uid=app;Pwd=«p»;Encrypt=yes",
    "libpq": "host=db user=app password=«p» sslmode=require",
    "libpq, quoted": "host=db password='«P»' user=app",
    "database URL": "postgresql://app:«p»@db.test:5432/shop",
    "URL with brackets": "postgresql://app:«a10»(9«a10»@db/shop",
    "URL with an address": "smtp://me@shop.test:«a16»@mail.test",
    "URL with no user": "rediss://:«a20»@cache.test:6380/0",
    "git credentials": "https://«a40»:x-oauth-basic@git.test",
    "JDBC": "jdbc:mysql://db/shop?user=app&password=«p»",
    "Oracle": "jdbc:oracle:thin:app/«p»@db:1521:shop",
    "Go DSN": "app:«p»@tcp(db:3306)/shop",
    "Slack webhook": "https://hooks.slack.com/services/T0000/B0000/«a24»",
    "Discord webhook": "https://discord.com/api/webhooks/1234567/«w68»",
    "query": "https://x.test/a?b=1&api_key=«h32»&c=2",
    "form": "grant_type=password&username=ann&password=«p»&scope=all",
    "Bearer": "Authorization: Bearer «a32»",
    "Token scheme": "authorization: Token «h40»",
    "API header": "X-Api-Key: «h32»",
    "cookie": "Cookie: theme=dark; sid=«a26»",
    "cookie file": "shop.test\tFALSE\t/\tTRUE\t1800000000\tsid\t«a26»",
    ".env": "DEBUG=1\nDB_PASSWORD=«P»\nPORT=80",
    ".env, plain word": "SMTP_PASSWORD=«l10»",
    ".env, any name": "STRIPE_LIVE=«a24»",
    "export": 'export SERVICE_TOKEN="«h24»"',
    "headers in a variable": "OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=«a22»",
    "JSON token": '{"token": "«a24»", "expires_in": 60}',
    "JSON password": '{"user": "ann", "password": "«P»"}',
    "JSON passphrase": '{"passphrase": "«l8» «l8» «l9»"}',
    "JSON, camel case": '{"clientSecret":"«w32»"}',
    "JWK": '{"kty": "EC", "crv": "P-256", "x": "⟦w43⟧", "d": "«a43»"}',
    "YAML": "db:\n  user: app\n  password: «p»\n  port: 5432",
    "Kubernetes env": "env:\n  - name: API_TOKEN\n    value: «a20»",
    "kubeconfig": "users:\n- name: me\n  user:\n    token: «a40»",
    "gh hosts": "git.test:\n    oauth_token: «h40»",
    "map of secrets": "secrets:\n  stripe: «a24»\n  mail: «a24»\nport: 80",
    "Terraform output": '{"password": {"sensitive": true, "value": "«a20»"}}',
    "list of keys": '{"api_keys": ["«a24»", "«a24»"]}',
    "coloured": "\x1b[01;31mAPI_KEY\x1b[m=«a24»",
    "braces": '{"password": "«P»{w}«a8»"}',
    "Hadoop": "<name>fs.s3a.secret.key</name><value>«b40»</value>",
    "Bedrock": "ABSK«b120»=",
    "key with no lines": "MC4CAQAwBQYDK2V«b49»",
    "TOML": '[mail]\nsecret_key = "«a30»"',
    "INI": "[client]\nuser = app\npassword = «p»",
    "properties": "spring.datasource.password=«p»",
    "XML": "<server><id>a</id><password>«p»</password></server>",
    "XML attribute": '<add key="ClearTextPassword" value="«p»" />',
    "XML with attributes": '<wsse:Password Type="text">«p»</wsse:Password>',
    "Markdown": "**Password:** «P»",
    "plist": "<key>APIKey</key>\n<string>«h32»</string>",
    ".netrc": "machine api.test login ann password «p»",
    ".netrc, lines": "machine api.test\n  login ann\n  password «l12»",
    ".pgpass": "db.test:5432:shop:app:«p»",
    ".npmrc": "//registry.test/:_authToken=«h8»-1234-4abc-9def-«h12»",
    ".htpasswd": "ann:$2y$10$«a53»",
    "redis.conf": "port 6379\nrequirepass «p»",
    "WireGuard": "[Interface]\nPrivateKey = «b43»=",
    "Django": "SECRET_KEY = 'django-insecure-«a20»!#(«a20»'",
    "Python": 'connect(host="db", password="«p»")',
    "JavaScript": "const apiKey = '«h32»';",
    "option": "deploy --region eu --password «p» --yes",
    "curl": "curl -s -u ann:«p» https://x.test",
    "mysql": "mysql -u app -p«p» shop",
    "SQL": "CREATE USER app WITH PASSWORD '«p»';",
    "sentence": "Your password is «p».",
}


class _Draws:
    """Seeded, as `random.Random` is, but not logged when an agent uses it."""

    def __init__(self, seed):
        self._state = repr(seed).encode()

    def randbytes(self, size):
        data = hashlib.shake_256(self._state).digest(size + 16)
        self._state = data[size:]
        return data[:size]

    def choices(self, items, k):
        return [items[byte % len(items)] for byte in self.randbytes(k)]


def _drawn(rng, kind):
    if kind in "pP":
        word = "".join(rng.choices(string.ascii_lowercase, k=6)).title()
        return f"{word}{'!#' * (kind == 'P')}{''.join(rng.choices('123456789', k=3))}"
    return "".join(rng.choices(ALPHABETS[kind[0]], k=int(kind[1:])))


def _from_template(rng, name, template):
    parts = []

    def secret(match):
        parts.append(_drawn(rng, match[1]))
        return parts[-1]

    text = re.sub("⟦(.*?)⟧", lambda match: _drawn(rng, match[1]), re.sub("«(.*?)»", secret, template))
    return Credential(name, text, parts)


def _keys(rng):
    def key(kind, size, width=64):
        lines = textwrap.wrap(base64.b64encode(rng.randbytes(size)).decode(), width)
        return "\n".join([BEGIN % kind, *lines, END % kind]), [line for line in lines if len(line) >= 12]

    yield Credential("PEM", *key("RSA PRIVATE", 1192))
    yield Credential("OpenSSH", *key("OPENSSH PRIVATE", 400, 70))
    text, lines = key("PRIVATE", 1218)
    yield Credential("service account", json.dumps({"type": "service_account", "private_key": text}), lines)
    text, lines = key("EC PRIVATE", 121)
    yield Credential("key in YAML", "tls:\n  key: |\n" + textwrap.indent(text, "    "), lines)
    text, lines = key("PRIVATE", 138)
    numbered = (f"{number:6}\t{line}" for number, line in enumerate(text.splitlines(), 1))
    yield Credential("key with line numbers", "\n".join(numbered), lines)
    text, lines = key("PRIVATE", 138)
    yield Credential("key on one line", text.replace("\n", " "), lines)
    text, lines = key("PRIVATE", 138)
    yield Credential("key in base64", f"client-key-data: {_base64(text)}", [*lines, _base64(text)[60:100]])


def _encoded(rng):
    for name, template, plain in [
        ("Basic", "Authorization: Basic %s", "ann:%s"),
        ("Docker config", '{"auths": {"registry.test": {"auth": "%s"}}}', "ann:%s"),
        ("Kubernetes secret", "kind: Secret\ndata:\n  password: %s", "%s"),
        ("Kubernetes, any name", "data:\n  db: %s\nkind: Secret", "%s"),
        ("Secret Manager", '{"name": "projects/1/secrets/db/versions/1", "payload": {"data": "%s"}}', "%s"),
        ("file in a reply", '{"encoding": "base64", "content": "%s"}', "DEBUG=1\nDB_PASSWORD=%s\n"),
    ]:
        encoded = _base64(plain % (password := _drawn(rng, "p")))
        yield Credential(name, template % encoded, [password, encoded.rstrip("=")[-11:]])


def _base64(text):
    return base64.b64encode(text.encode()).decode()


def credentials(seed):
    rng = _Draws(seed)
    return [*(_from_template(rng, *each) for each in TEMPLATES.items()), *_keys(rng), *_encoded(rng)]
