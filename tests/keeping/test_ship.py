"""Runs get off the machine whole, however often and whenever `ship` is run."""

import os
import shutil
import uuid

import pytest

import redrive as library
from redrive.store.remote import destinations
from support.exports import redrive, verify

KEY, SECRET = "testing", "hunter2/hunter2"


class Folder:
    def __init__(self, path):
        self.url = self._path = path

    def files(self):
        return {file.name: file.read_bytes() for file in self._path.iterdir()}

    def put(self, name, data):
        (self._path / name).write_bytes(data)

    def delete(self, name):
        (self._path / name).unlink()


class Bucket:
    def __init__(self, client):
        self._client, self.name = client, uuid.uuid4().hex
        self.url = f"s3://{self.name}/our runs"
        client.create_bucket(Bucket=self.name)

    def files(self):
        keys = [each["Key"] for each in self._client.list_objects_v2(Bucket=self.name).get("Contents", [])]
        bodies = (self._client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys)
        return {key.removeprefix("our runs/"): body for key, body in zip(keys, bodies, strict=True)}

    def put(self, name, data):
        self._client.put_object(Bucket=self.name, Key=f"our runs/{name}", Body=data)

    def delete(self, name):
        self._client.delete_object(Bucket=self.name, Key=f"our runs/{name}")


@pytest.fixture(scope="module")
def s3():
    """A client of a server on loopback. The environment points there, and nowhere else."""
    import boto3
    from moto.server import ThreadedMotoServer
    from s3fs import S3FileSystem

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        yield boto3.Session().client("s3")
    server.stop()
    # Or the next server would be looked for at this one's port.
    S3FileSystem.clear_instance_cache()


@pytest.fixture(params=["folder", "s3"])
def place(request, archive):
    return Folder(archive) if request.param == "folder" else Bucket(request.getfixturevalue("s3"))


def verdict(data, tmp_path):
    (file := tmp_path / "fetched.redrive").write_bytes(data)
    return verify(file)["verdict"]


def test_finished_and_incomplete_runs_go_once_and_active_ones_wait(shelf, place, tmp_path):
    shelf.record("done")
    shelf.write("killed", shelf.events()[:2])
    writer = shelf.write("live", shelf.events()[:2], active=True)
    assert shelf.ship(place.url) == {"done": "shipped", "killed": "shipped", "live": "active"}
    files = place.files()
    verdicts = {name: verdict(data, tmp_path) for name, data in files.items()}
    assert verdicts == {"done.redrive": "unsigned", "killed.redrive": "incomplete"}
    shelf.say("export", "done", "-o", tmp_path / "done.redrive")
    assert files["done.redrive"] == (tmp_path / "done.redrive").read_bytes()

    assert shelf.say("ship", place.url) == "0 runs shipped, 2 already there, 1 still being written.\n"
    assert place.files() == files
    writer.close()
    assert shelf.ship(place.url)["live"] == "shipped"


def test_a_copy_that_is_missing_cut_or_behind_is_sent_again(shelf, place, tmp_path):
    for id in ("missing", "cut"):
        shelf.record(id)
    shelf.write("resumed", (events := shelf.events())[:2])
    shelf.ship(place.url)
    files = place.files()
    place.delete("missing.redrive")
    place.put("cut.redrive", files["cut.redrive"][:500])
    shelf.write("resumed", events[2:], again=True)
    assert set(shelf.ship(place.url).values()) == {"shipped"}
    now = place.files()
    assert verdict(now.pop("resumed.redrive"), tmp_path) == "unsigned"
    assert now == {name: files[name] for name in ("missing.redrive", "cut.redrive")}


def test_another_machines_run_of_the_same_id_is_never_overwritten(shelf, place, tmp_path):
    shelf.record("ticket", "Ada")
    shelf.ship(place.url)
    first = place.files()
    shutil.rmtree(shelf.path)
    shelf.record("ticket", "Bo")
    [report] = shelf.ask("ship", place.url)
    assert "Another run there has its id" in report["note"]
    assert shelf.ship(place.url) == {"ticket": "already_there"}
    [(name, data)] = place.files().items() - first.items()
    assert first.items() < place.files().items() and report["url"] == f"{place.url}/{name}"
    (file := tmp_path / name).write_bytes(data)
    assert library.load(file).result == "Bo lives in Łódź"


def test_a_name_that_is_taken_after_the_listing_is_not_overwritten(shelf, place, monkeypatch):
    shelf.record("first")
    shelf.ship(place.url)
    place.put("late.redrive", b"someone else's")
    shelf.record("late")
    for kind in (destinations._Folder, destinations._ObjectStore):
        monkeypatch.setattr(kind, "sizes", lambda self: {})
    assert shelf.ship(place.url) == {"first": "already_there", "late": "shipped"}
    assert place.files()["late.redrive"] == b"someone else's" and len(place.files()) == 3


def test_an_older_copy_of_a_run_does_not_replace_the_whole(shelf, archive, tmp_path):
    shelf.write("run", (events := shelf.events())[:2])
    shutil.copytree(shelf.path, backup := tmp_path / "backup")
    shelf.write("run", events[2:], again=True)
    shelf.ship(archive)
    assert "1 already there" in redrive("ship", archive, "--store", backup).text
    assert verify(archive / "run.redrive")["verdict"] == "unsigned"


def test_a_damaged_run_is_named_and_the_rest_go(shelf, archive):
    for id in ("bad", "good"):
        shelf.record(id)
    os.truncate(shelf.path / "runs" / "bad" / "data.mdb", 100)
    assert shelf.ship(archive, expect=2) == {"bad": "failed", "good": "shipped"}
    assert os.listdir(archive) == ["good.redrive"]


def test_a_bad_destination_is_named_and_nothing_counts_as_shipped(shelf, s3, tmp_path):
    shelf.record("run")
    (tmp_path / "file").touch()
    for url, cause in [
        (tmp_path / "file" / "archive", "cannot be written: Not a directory"),
        (shelf.path / "archive", "inside the store"),
        ("", "needs a folder"),
        ("nosuch://bucket", "Protocol not known"),
        (f"s3://{KEY}:{SECRET}@no-such-bucket/runs", "s3://no-such-bucket/runs"),
    ]:
        said = shelf.say("ship", url, expect=2)
        assert cause in said and "hunter2" not in said
    assert shelf.holds("hunter2") == []
    assert "no-such-bucket" not in [each["Name"] for each in s3.list_buckets()["Buckets"]]
    [pruned] = shelf.ask("prune", "--max-size", "0", expect=1)
    assert [each["spared"] for each in pruned["spared"]] == ["unshipped"]


def test_a_url_is_a_run(project, s3):
    project.write("agent.py", "import random\nprint(random.random(), {'a', 'b', 'c', 'd'})")
    recorded, bucket = project.redrive("record", "--id", "why? 100%", "agent.py").stdout, Bucket(s3)
    url = redrive("ship", bucket.url, "--store", project.store).text.splitlines()[0].partition(" to ")[2]
    shutil.rmtree(project.store)
    env = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    assert project.redrive("replay", url, "--strict", env=env).stdout == recorded
    assert "Imported run why? 100%" in redrive("import", url, "--store", project.store).text
    missing = f"s3://{KEY}:{SECRET}@{bucket.name}/none.redrive"
    said = redrive("show", missing, expect=2).text
    assert said == f"Bundle s3://{bucket.name}/none.redrive cannot be read: it does not exist."


def test_a_file_url_is_a_folder_or_a_run(shelf, archive):
    shelf.record("run")
    assert shelf.ship(archive.as_uri()) == {"run": "shipped"}
    assert shelf.ship(archive) == {"run": "already_there"}
    assert library.load((archive / "run.redrive").as_uri()).result == "Ada lives in Łódź"


def test_prune_spares_a_run_whose_copy_is_not_whole_and_ship_sends_it_again(shelf, place):
    faults = {
        "gone": "is gone",
        "empty": "is empty",
        "cut": "is cut short or damaged",
        "flipped": "is cut short or damaged",
        "header": "is cut short or damaged",
        "other": "is not the bundle that was sent",
    }
    for id in (*faults, "sound"):
        shelf.record(id)
    shelf.ship(place.url)
    files = place.files()
    place.delete("gone.redrive")
    place.put("empty.redrive", b"")
    place.put("cut.redrive", files["cut.redrive"][:-1])
    for name, at in (("flipped.redrive", -100), ("header.redrive", 30)):
        data = bytearray(files[name])
        data[at] ^= 1
        place.put(name, bytes(data))
    place.put("other.redrive", files["sound.redrive"])

    [pruned] = shelf.ask("prune", "--max-size", "0", expect=1)
    assert [each["run"] for each in pruned["removed"]] == ["sound"]
    assert {each["run"]: each["note"] for each in pruned["spared"]} == {
        id: f"{place.url}/{id}.redrive {fault}." for id, fault in faults.items()
    }
    assert "flipped.redrive is cut short or damaged" in shelf.say("prune", "--max-size", "0", expect=1)
    assert shelf.ship(place.url) == dict.fromkeys(faults, "shipped")
    assert files.items() - place.files().items() == {("other.redrive", files["other.redrive"])}
    assert "Removed 6 runs" in shelf.say("prune", "--max-size", "0")


def test_prune_needs_one_copy_that_it_can_reach(shelf, archive, s3, monkeypatch):
    def refuse(self, path, *args, **options):
        asked.append(path)
        raise PermissionError("Access Denied")

    asked, bucket = [], Bucket(s3)
    shelf.record("twice")
    shelf.ship(archive)
    shelf.record("a")
    shelf.record("b")
    shelf.ship(url := bucket.url.replace("//", f"//{KEY}:{SECRET}@"))
    with monkeypatch.context() as patch:
        patch.setattr("s3fs.S3FileSystem.open", refuse)
        said = shelf.say("prune", "--max-size", "0", expect=1)
    assert f"{bucket.url} cannot be read: Access Denied" in said
    assert shelf.ls() == ["a", "b"] and len(asked) == 1
    assert "Removed 2 runs" in shelf.say("prune", "--max-size", "0", "--destination", url)


def test_prune_checks_a_copy_whose_mark_has_no_checksum(shelf, archive):
    for id in ("sound", "other"):
        shelf.record(id)
    shelf.ship(archive)
    for mark in shelf.path.glob("runs/*/shipped.*"):
        mark.rename(mark.with_suffix(""))
    shutil.copy(archive / "sound.redrive", archive / "other.redrive")
    shelf.say("prune", "--max-size", "0", expect=1)
    assert shelf.ls() == ["other"]
