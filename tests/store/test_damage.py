"""A damaged run is refused when it is opened, in one line."""

import random
import struct

import pytest

from redrive.store.errors import RedriveError


def outcome(store):
    """The run's events, or None if opening it is refused."""
    try:
        log = store.open("run")
    except RedriveError as error:
        assert str(error).startswith("Run run ")
        assert "\n" not in str(error)
        return None
    with log:
        return log.head, log.gap, log.imported, list(log.events())


def flips(path, bits):
    with open(path, "r+b", buffering=0) as file:
        original = file.read()
        for bit in bits:
            at = bit // 8
            file.seek(at)
            file.write(bytes([original[at] ^ 1 << bit % 8]))
            yield bit
            file.seek(at)
            file.write(original[at : at + 1])


@pytest.mark.parametrize(("commits", "killed"), [(0, True), (1, True), (6, True), (7, False)])
def test_no_flipped_bit_changes_what_is_read(store, begin, finished, commits, killed):
    finished(commits=commits)
    folder = store.path / "runs" / "run"
    if killed:
        # The state of an open run, as a killed writer leaves it.
        begin("open").commit()
        (folder / "state").write_bytes((folder.parent / "open" / "state").read_bytes())
    expected, data = outcome(store), (folder / "data.mdb").read_bytes()
    (page,) = struct.unpack_from("=I", data, 40)
    rng = random.Random(commits)
    bits = [8 * start + bit for start in (0, page) for bit in range(8 * 152)]
    bits += [8 * start + rng.randrange(8 * 24) for start in range(0, len(data), page) for _ in range(20)]
    bits += rng.sample([bit for bit in range(8 * len(data)) if data[bit // 8]], 300)
    refused = 0
    for bit in flips(folder / "data.mdb", bits):
        found = outcome(store)
        assert found in (None, expected), f"bit {bit}"
        refused += found is None
    assert refused > 300


def test_any_flipped_bit_of_the_state_is_refused(store, finished):
    finished()
    for bit in flips(store.path / "runs" / "run" / "state", range(0, 8 * 1024, 7)):
        assert outcome(store) is None, f"bit {bit}"


@pytest.mark.parametrize("name", ["data.mdb", "state"])
def test_a_cut_or_missing_file_is_refused(store, finished, name):
    finished()
    path = store.path / "runs" / "run" / name
    data = path.read_bytes()
    for size in [*range(0, len(data), 512), 1, 100, len(data) - 1]:
        path.write_bytes(data[:size])
        assert outcome(store) is None, f"cut to {size}"
    path.unlink()
    assert outcome(store) is None


def test_a_finished_run_that_lost_its_tail_is_refused(store, begin):
    writer, path = begin("run"), store.path / "runs" / "run" / "data.mdb"
    writer.commit()
    earlier = path.read_bytes()
    writer.append("end", "main", 2.0, {"outcome": "returned"})
    writer.close()
    path.write_bytes(earlier)
    with pytest.raises(RedriveError, match="last events are missing"):
        store.open("run")


def test_a_file_cut_while_it_is_open_is_an_error_and_no_crash(store, finished):
    finished()
    with store.open("run") as log:
        (store.path / "runs" / "run" / "data.mdb").write_bytes(b"")
        with pytest.raises(RedriveError, match="cut short"):
            list(log.events())


def test_a_newer_format_asks_for_an_upgrade(store, finished):
    finished()
    (store.path / "runs" / "run" / "state").write_text("redrive run 2\nanything at all")
    with pytest.raises(RedriveError, match=r"format 2.*upgrade"):
        store.open("run")
