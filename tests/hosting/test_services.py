"""Services with no word of redrive in them take requests, and their runs replay elsewhere with no server."""

import concurrent.futures
import os
import re

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver

from support.hosted import HEADER, copy_app, elsewhere, everything_in, hosted, replayed
from support.provider import OPENAI_KEY
from support.servers import PASSWORD

# With it set, every run is replayed.
REQUESTS = int(os.environ.get("REDRIVE_TEST_REQUESTS", "0"))
KEY = "made-up-signing-key-5b1e7c90d3a84f26b0c4"
CUSTOMERS_PASSWORD = "made-up-Cust0mer-passw0rd"


def visit_all(server, visit, clients, turns):
    """Gives each customer's responses, and what it alone knows."""

    def as_customer(number):
        with server.client() as client:
            responses, secrets = visit(client, f"customer-{number:02}-x", turns)
        assert [each.status_code for each in responses] == [200] * len(responses), server.said
        return responses, secrets

    with concurrent.futures.ThreadPoolExecutor(clients) as pool:
        return list(pool.map(as_customer, range(clients)))


def check_runs(project, visits, preload):
    # The first request of a process is cold, and its last is as warm as can be.
    chosen = (
        [each for responses, _ in visits for each in responses]
        if REQUESTS
        else visits[0][0][:2] + visits[-1][0][-2:]
    )
    other = elsewhere(project, [each.headers[HEADER] for each in chosen])

    def replay(response):
        body = replayed(other, f"{response.headers[HEADER]}.redrive", preload=preload)
        pattern = ".+".join(map(re.escape, re.split(r"__secret_\w+__", body)))
        assert re.fullmatch(pattern, response.text, re.DOTALL), (body, response.text)

    for response in chosen:
        replay(response)
    for number, (responses, secrets) in enumerate(visits):
        for response in responses if REQUESTS else responses[:3]:
            logged = everything_in(project, response.headers[HEADER])
            assert not [each for each in (*secrets, KEY, PASSWORD, OPENAI_KEY) if each in logged]
            assert set(re.findall(r"customer-\d\d-x", logged)) == {f"customer-{number:02}-x"}


def test_fastapi_with_postgres_redis_and_langgraph_on_two_workers(project, server, postgres, redis_server):
    def visit(client, customer, turns):
        responses = [client.post(f"/token/{customer}")]
        client.headers["Authorization"] = f"Bearer {(token := responses[0].json()['access_token'])}"
        while len(responses) < turns:
            is_chat = len(responses) % 3 or len(responses) == turns - 1
            responses.append(
                client.post("/chat", json={"text": f"I am {customer}"}) if is_chat else client.get("/turns")
            )
        return responses, [token[-20:]]

    copy_app(project, "assistant")
    clients, turns = (50, REQUESTS // 50) if REQUESTS else (4, 5)
    url = postgres.url_for("psycopg").replace("+psycopg", "")
    with postgres.running(), redis_server() as redis_url:
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
        env = server.env | {"DATABASE_URL": postgres.url_for("asyncpg"), "CHECKPOINT_URL": url}
        env |= {"REDIS_URL": redis_url, "JWT_SECRET": KEY, "GREETING": "Good day", "MOST_TURNS": "999"}
        with hosted(project, "redrive serve uvicorn main:app --workers 2 --port {port}", env) as running:
            running.wait_for(lambda: running.said.count("startup complete") == 2)
            visits = visit_all(running, visit, clients, turns)
    assert "redrive:" not in running.said
    check_runs(project, visits, ["fastapi", "sqlalchemy.orm", "langgraph.graph", "langchain_openai"])


def test_flask_on_threads_of_two_workers(project, server, postgres):
    def visit(client, customer, turns):
        responses = [client.post("/login", data={"customer": customer, "password": CUSTOMERS_PASSWORD})]
        while len(responses) < turns:
            responses.append(
                client.get("/orders") if len(responses) % 3 else client.post("/chat", json={"text": "hi"})
            )
        return responses, [client.cookies["session"], CUSTOMERS_PASSWORD]

    copy_app(project, "flask_shop.py")
    env = server.env | {"DATABASE_URL": postgres.url_for("psycopg"), "SECRET_KEY": KEY}
    command = (
        "redrive serve gunicorn -w 2 --threads 4 -b 127.0.0.1:{port} flask_shop:create_app(title='Ours')"
    )
    clients, turns = (10, REQUESTS // 100) if REQUESTS else (3, 5)
    with postgres.running(), psycopg.connect(postgres.url, autocommit=True) as database:
        database.execute("drop table if exists notes; create table notes (name text)")
        with hosted(project, command, env | {"SHOP_PASSWORD": CUSTOMERS_PASSWORD}) as running:
            visits = visit_all(running, visit, clients, turns)
        orders = [each for responses, _ in visits for each in responses if each.url.path == "/orders"]
        assert database.execute("select count(*) from notes").fetchone() == (len(orders),)
    assert "redrive:" not in running.said
    assert "insert into notes" in everything_in(project, orders[-1].headers[HEADER])
    check_runs(project, visits, ["flask", "sqlalchemy", "openai"])


@pytest.mark.parametrize(
    ("command", "database"),
    [
        ("gunicorn -w 2 --preload -b 127.0.0.1:{port} shop.wsgi", "kept open"),
        ("uvicorn shop.asgi:application --port {port}", "postgres"),
        ("python manage.py runserver --noreload {port}", "sqlite"),
    ],
)
def test_django(project, server, postgres, command, database):
    def visit(client, customer, turns):
        responses = [client.post("/login", data={"customer": customer, "password": CUSTOMERS_PASSWORD})]
        secrets = [client.cookies["sessionid"], client.cookies["csrftoken"], CUSTOMERS_PASSWORD]
        while len(responses) < turns:
            responses.append(client.get("/orders"))
            secrets.append(token := re.findall(r'value="(\w+)"', responses[-1].text)[0])
            responses.append(client.post("/chat", data={"text": customer, "csrfmiddlewaretoken": token}))
        return responses, secrets

    copy_app(project, "django_shop")
    env = server.env | {"SECRET_KEY": KEY, "CONN_MAX_AGE": str(600 * (database == "kept open"))}
    env |= {"PGPORT": str(postgres.port), "DATABASE_PASSWORD": PASSWORD} if database != "sqlite" else {}
    clients, turns = (10, REQUESTS // 100) if REQUESTS else (2, 5)
    with postgres.running():
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute("drop schema public cascade; create schema public")
        project.python("manage.py", "makemigrations", "orders", env=env)
        project.python("manage.py", "migrate", env=env)
        with hosted(project, f"redrive serve {command}", env) as running:
            visits = visit_all(running, visit, clients, turns)
    assert "redrive:" not in running.said
    check_runs(project, visits, ["openai"])
