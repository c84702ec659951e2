"""The tag `conversation` links runs. Each framework's own tests show that its id becomes that tag."""

import redrive as library
from redrive.adapters.frameworks.conversations import join
from support.exports import spans_in


class Unnamed:
    @property
    def session_id(self):
        raise ValueError("not yet")


@library.tool
def helper():
    join({"id": "a tool's own"}, "id")


def turn(thread, renamed=None):
    helper()
    join({"session": Unnamed(), "blank": "", "id": thread}, "missing", "session.session_id", "blank", "id")
    join({"id": "a sub-agent's"}, "id")
    if renamed:
        library.tag("conversation", renamed)


def test_the_users_tag_or_else_the_frameworks_first_id_links_runs(shelf, tmp_path):
    for id, args, tags in [
        ("one", [7], {}),
        ("other", [8], {}),
        ("two", ["ignored"], {"conversation": "7"}),
        ("three", ["ignored", 7], {}),
    ]:
        run = library.record(turn, *args, id=id, store=shelf.path, tags=tags)
        assert run.tags == {"conversation": "8" if id == "other" else "7"}
    assert shelf.ls("--tag", "conversation=7") == ["one", "two", "three"]
    assert library.rerun("two", store=shelf.path).tags == {"conversation": "7"}
    shelf.say("export", "two", "-o", file := tmp_path / "spans.json")
    assert [span["attributes"]["gen_ai.conversation.id"] for span in spans_in(file)] == ["7", "7"]
    assert "Erased 3 runs" in shelf.say("erase", "--tag", "conversation=ignored")


def test_a_run_that_was_logged_without_the_id_still_replays(shelf):
    id = library.record(turn, 7, store=shelf.path).id
    with shelf.store.open(id) as log:
        shelf.write("older", [event for event in log.events() if "default" not in event.data])
    assert library.replay("older", store=shelf.path, agent=turn).tags == {}
