"""Choosing, tagging, keeping and checking a server's runs, and what trouble does to them."""

import concurrent.futures
import json
import resource
import shutil
import signal

import httpx
import pytest

import redrive
from support.hosted import HEADER, elsewhere, everything_in, hosted, listed, replayed

CHECKING = {"REDRIVE_CHECK": "1"}


def requests_of(project, *filters):
    return [each for each in listed(project, *filters) if each["hosted"] == "request"]


def test_skipping_tagging_and_keeping_only_what_fails(project, desk):
    options = "--keep failed --skip /hel* --tag-header team=X-Team --tag-path /talk/{{who}} --tag by=us"
    with desk(f"serve {options}") as server, server.client(headers={"X-Team": "red"}) as client:
        assert HEADER not in client.get("/hello").headers
        assert client.get("/pay?parts=4").text == "25"
        assert client.get("/talk/ann").status_code == 200
        failed = client.get("/pay?parts=0")
    [kept] = requests_of(project)
    assert (kept["id"], kept["outcome"]) == (failed.headers[HEADER], "failed")
    assert kept["tags"] == {"by": "us", "team": "red"} and kept["agent"] == "desk:app GET /pay"
    assert "the same failure (ZeroDivisionError" in project.redrive("replay", kept["id"]).stderr


def test_start_ups_are_carried_and_kept(project, desk):
    project.redrive("keygen", "key")
    with desk("serve --tag-path /talk/{{who}}", env={"REDRIVE_SIGNING_KEY": "key"}) as server:
        with server.client() as client:
            ann, _ = (client.get(f"/talk/{who}").headers[HEADER] for who in ("ann", "bob"))
            # Runs are listed as they reach the disk, and two in quick succession may change places.
            server.wait_for(lambda: len(requests_of(project)) == 2)
            hello = client.get("/hello")
            server.wait_for(lambda: [each["outcome"] for each in requests_of(project)] == ["ok"] * 3)
            project.redrive("erase", "--tag", "who=bob")
            startups = requests_of(project)[0]["startups"]
            assert "server that is running" in project.redrive("rm", startups[0], expect=2).stderr
        project.redrive("ship", "archive")
    assert [each["id"] for each in listed(project)] == [*startups, ann, hello.headers[HEADER]]
    assert "remove those first" in project.redrive("rm", startups[1], expect=2).stderr
    project.redrive("pin", ann, "pinned")
    pruned = json.loads(project.redrive("prune", "--max-size", "0", "--json", expect=1).stdout)
    assert {each["run"]: each["spared"] for each in pruned["spared"]} == {ann: "pinned"} | dict.fromkeys(
        startups, "needed"
    )
    project.redrive("rm", ann)
    project.redrive("prune", "--older-than", "0s")
    assert listed(project) == []
    bundle = f"archive/{hello.headers[HEADER]}.redrive"
    assert startups[1] in project.redrive("verify", bundle, "--key", "key.pub").stdout
    project.redrive("import", bundle)
    assert replayed(project, "last") == hello.text
    shutil.rmtree(project.store / "runs" / startups[1])
    assert f"without its start-up, run {startups[1]}" in project.redrive("replay", "last", expect=2).stderr
    assert "is missing" in project.redrive("verify", "last", expect=1).stdout


def test_one_file_is_enough_to_debug_explore_rerun_and_pin(project, desk, server):
    with desk() as running, running.client() as client:
        cached, failed = client.get("/cached/ann"), client.get("/pay?parts=0").headers[HEADER]
    other, bundle = elsewhere(project, [failed, cached.headers[HEADER]]), f"{failed}.redrive"
    before = len(server.requests)
    commands = ["--ex", "continue", "--ex", "p request.query_params['parts'] * 3"]
    assert "'000'" in other.redrive("debug", bundle, *commands).stdout
    other.redrive("explore", bundle, "--runs", "5")
    other.redrive("pin", bundle, "pinned", "--runs", "3", "--policy", "random")
    assert (
        "runs=3," in (test := next(other.folder.glob("pinned/*.py")).read_text())
        and 'policy="random"' in test
    )
    assert "ZeroDivisionError" in other.python("-m", "pytest", "pinned", expect=1).stdout
    other.edit("desk.py", 'int(request.query_params["parts"])', 'max(1, int(request.query_params["parts"]))')
    other.python("-m", "pytest", "pinned")
    other.write("motto.txt", "Never")
    assert "Never" in other.redrive("rerun", f"{cached.headers[HEADER]}.redrive", "--id", "again").stdout
    assert "Never" in replayed(other, "again")
    assert len(server.requests) == before


def test_a_start_up_that_strays_is_named(project, desk):
    with desk() as server, server.client() as client:
        run = client.get("/hello").headers[HEADER]
    project.edit("desk.py", "names = [secrets.token_hex(4)]", "names = [fetch('all')]")
    report = project.redrive("replay", run, expect=1).stderr
    assert "Its start-up does not replay" in report and "desk.py" in report and "POST /echo" in report


def test_a_key_that_the_start_up_read_is_taken_out_once_a_request_uses_it(project, desk, server):
    project.write("odd.txt", key := "plain words that pass for prose 77")
    project.edit("desk.py", "speaker = None", "speaker, ODD = None, Path('odd.txt').read_text()")
    project.edit("desk.py", "content=text)", 'content=text, headers={"x-api-key": ODD})')
    with desk() as running, running.client() as client:
        runs = [client.get(path).headers[HEADER] for path in ("/hello", "/pay?parts=1", "/pay?parts=1")]
    for run in runs:
        assert key not in everything_in(project, run)
        assert replayed(project, run)


@pytest.mark.parametrize("keep", ["all", "failed"])
def test_the_background_check_names_a_global_that_requests_share(project, desk, keep):
    with desk(f"serve --keep {keep}", env=CHECKING) as server, server.client() as client:
        # Runs are listed and checked as they reach the disk, and two in quick succession may change places.
        runs = [client.get("/talk/0").headers[HEADER]]
        if keep == "all":
            server.wait_for(lambda: requests_of(project))
        runs.append(client.get("/talk/1").headers[HEADER])
        server.wait_for(lambda: "desk.speaker" in server.said)
        client.get("/talk/2")
        if keep == "all":
            server.wait_for(lambda: [bool(each["check"]) for each in requests_of(project)] == [True] * 3)
    assert server.said.count("does not replay") == 1 and f"run {runs[1]} (GET /talk/*)" in server.said
    verdicts = [each["check"]["replays"] for each in requests_of(project)]
    assert verdicts == ([True, False, False] if keep == "all" else [])
    assert ("ok, does not replay" in project.redrive("ls").stdout) == (keep == "all")


def test_arecord_gets_the_check_too(project):
    project.write(
        "agent.py",
        """
        import asyncio, atexit, redrive
        graph = None

        async def agent():
            return graph.upper()

        async def main():
            global graph
            graph = "made in main"
            await redrive.arecord(agent, id="first")

        if __name__ == "__main__":
            atexit.register(lambda: print(redrive.stats()))
            asyncio.run(main())
        """,
    )
    done = project.python("agent.py", env=CHECKING)
    assert "run first (__main__.agent) does not replay" in done.stderr and "agent.py:6" in done.stderr
    assert "'checked': 1, 'diverged': 1" in done.stdout


def test_a_kill_loses_no_write_and_a_lost_store_fails_no_request(project, desk, server):
    with desk(stop=signal.SIGKILL) as running, running.client() as client:
        client.get("/hello")
        running.wait_for(lambda: [each["outcome"] for each in requests_of(project)] == ["ok"])
        shutil.rmtree(project.store)
        again = client.get("/hello")
        running.wait_for(lambda: len(listed(project)) == 3)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            paying = pool.submit(client.get, "/pay?parts=1&pause=100")
            running.wait_for(lambda: server.requests)
            running.process.kill()
            assert isinstance(paying.exception(), httpx.TransportError)
    assert replayed(project, again.headers[HEADER]) == again.text
    [killed] = requests_of(project, "--call", "POST /echo")
    assert killed["outcome"] == "incomplete"
    assert "as far as it goes" in project.redrive("replay", killed["id"]).stderr


def test_a_store_that_cannot_be_written_fails_no_request(project, desk):
    project.write(".redrive", "not a folder")
    with desk() as server, server.client() as client:
        assert [client.get("/pay?parts=4").text for _ in range(3)] == ["25"] * 3
    assert "cannot be written" in server.said and "Traceback" not in server.said


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_fails_no_request_and_loses_no_earlier_run(project, desk, server):
    with desk() as running, running.client() as client:
        responses = [client.get("/pay?parts=4")]
        running.wait_for(lambda: [each["outcome"] for each in requests_of(project)] == ["ok"])
        # No file of the server's can then grow past its first page.
        usual = resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        assert [client.get("/pay?parts=4").text for _ in range(3)] == ["25"] * 3
        running.wait_for(lambda: running.said.count("cannot be written") == 3)
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, usual)
        responses.append(client.get("/pay?parts=4"))
    assert len(server.requests) == 5 and "Traceback" not in running.said
    assert [replayed(project, each.headers[HEADER]) for each in responses] == ["25"] * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("serve --sample 2 uvicorn a:b", "from 0 to 1"),
        ("serve --tag-path customers uvicorn a:b", "/customers/{customer}"),
        ("serve no-such-server", "no such command"),
        ("record uvicorn a:b --workers 2", "leave out --reload and --workers"),
    ],
)
def test_mistakes(project, words, cause):
    said = project.redrive(*words.split(), expect=2, cold=True).stderr
    assert cause in said and "Traceback" not in said


def test_an_option_that_there_is_not():
    with pytest.raises(TypeError, match="no option 'samples'"):
        redrive.asgi(print, samples=1)


RACY = """
    import asyncio, os, httpx
    from fastapi import FastAPI

    app, lock, customer, visits = FastAPI(), asyncio.Lock(), None, 0

    @app.get("/greet/{name}")
    async def greet(name: str):
        global customer
        if True:
            customer = name
            async with httpx.AsyncClient() as client:
                await client.get(os.environ["MOCK_URL"] + "/echo")
            return f"Dear {customer}"

    @app.get("/visit")
    def visit():
        global visits
        visits += 1
        return visits
"""


def test_explore_finds_a_race_between_requests_that_did_not_overlap(project, server):
    project.write("racy.py", RACY)
    command = "redrive record --id whole uvicorn racy:app --port {port}"
    with (
        hosted(project, command, server.env) as running,
        running.client(cookies={"sid": "c00kie-9f8e7d6c5b4a"}) as client,
    ):
        texts = [client.get(path).text for path in ("/greet/ann", "/greet/bob", "/visit", "/visit")]
    assert "recorded run whole, and saw no trouble" in running.said
    assert [each["id"] for each in listed(project)] == ["whole"]
    assert replayed(project, "whole") == "".join(texts) and "c00kie" not in everything_in(project, "whole")
    [found] = json.loads(project.redrive("explore", "whole", "--json", "--runs", "50", expect=1).stdout)[
        "failures"
    ]
    assert "GET /greet/ann" in found["error"] and "Dear bob" in found["error"]
    assert replayed(project, found["run"]).count("Dear bob") == 2
    project.edit("racy.py", "if True:", "async with lock:")
    project.redrive("explore", "whole", "--runs", "30")


QUEUE = """
    import os, random
    import celery, flask

    queue = celery.Celery("jobs", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
    app, boot = flask.Flask(__name__), random.random()

    @queue.task(bind=True)
    def invoice(self, customer):
        if not self.request.retries:
            raise self.retry(countdown=0)
        return f"{customer} {boot} {random.random()}"

    @app.get("/customers/<customer>")
    def order(customer):
        return invoice.delay(customer).get(timeout=100)
"""


def test_celery_tasks_have_runs_that_name_their_sender(project, redis_server):
    project.write("jobs.py", QUEUE)
    with redis_server() as url:
        web = "redrive serve --tag-path /customers/{{customer}} gunicorn jobs:app -b 127.0.0.1:{port} -t 100"
        with (
            hosted(
                project, "redrive serve celery -A jobs:queue worker -c 1", {"REDIS_URL": url}, listens=False
            ) as worker,
            hosted(project, web, {"REDIS_URL": url}) as server,
            server.client() as client,
        ):
            responses = [client.get(f"/customers/{name}") for name in ("ann", "bob")]
    assert "redrive:" not in server.said + worker.said
    request = responses[1].headers[HEADER]
    [tried] = listed(project, "--tag", f"sent_by={request}")
    [retried] = listed(project, "--tag", f"sent_by={tried['id']}")
    assert (retried["agent"], retried["tags"]["customer"]) == ("jobs:queue task jobs.invoice", "bob")
    assert redrive.load(retried["id"], store=project.store).result == responses[1].text
    other = elsewhere(project, runs := [request, tried["id"], retried["id"]])
    assert [replayed(other, f"{run}.redrive") for run in runs] == [responses[1].text, "", ""]
