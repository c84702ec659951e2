"""How `ls` and `show` present a model call made over HTTP."""

import json


def test_tokens_and_the_reply_are_shown(project, server):
    project.write(
        "agent.py",
        """\
        import sys, openai
        client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
        messages = [{"role": "user", "content": "Hello there"}]
        reply = client.chat.completions.create(model="small", messages=messages)
        print(reply.usage.total_tokens, reply.model)
        """,
    )
    tokens, snapshot = project.redrive("record", "agent.py", f"{server.url}/v1").stdout.split()
    run = json.loads(project.redrive("ls", "--json").stdout)
    assert (run["calls"], run["tokens"]) == (1, int(tokens))
    shown = project.redrive("show", "last").stdout
    assert '→ small, 1 message, last from user: "Hello there"' in shown
    assert f"← {snapshot}: {run['input_tokens']} + {run['output_tokens']} tokens" in shown
