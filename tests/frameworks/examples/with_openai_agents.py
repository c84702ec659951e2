"""Agents as the users of openai-agents write them. Only `marked_tools` and `tracing` know of redrive."""

import asyncio
import contextlib
import json
import os
import sys
from dataclasses import dataclass, field

import agents
from agents import Agent, FunctionTool, RunContextWrapper, Runner, function_tool
from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor
from openai import AsyncOpenAI
from openai.types.responses import Response
from pydantic import BaseModel
from workbench import MODEL, NOTES, Notebook, awork, in_global, is_before, since, work

import redrive

# In place of the exporter for OpenAI's own host.
agents.set_trace_processors([])
ORDER = 17


@dataclass
class Basket:
    items: list[str] = field(default_factory=list)
    finished: int = 0


class Parcel(BaseModel):
    city: str
    grams: int


class Counting(agents.RunHooks):
    async def on_tool_end(self, context, agent, tool, result):
        context.context.finished += 1


class Scripted(agents.Model):
    """Makes these calls and then ends, since the mock calls only functions."""

    def __init__(self, **calls):
        items = [
            {"type": kind, "id": kind, "call_id": kind, "status": "completed", **fields}
            for kind, fields in calls.items()
        ]
        text = {"type": "output_text", "text": "done", "annotations": []}
        end = {"type": "message", "id": "end", "role": "assistant", "status": "completed", "content": [text]}
        self.turns = [Response.construct(output=each).output for each in (items, [end])]

    async def get_response(self, *args, **options):
        return agents.ModelResponse(self.turns.pop(0), agents.Usage(), None)

    def stream_response(self, *args, **options):
        raise NotImplementedError


def agent(name, **options):
    # The default client keeps its connections from one event loop to the next, where they fail.
    agents.set_default_openai_client(AsyncOpenAI(), use_for_tracing=False)
    return Agent(name, model=MODEL, **options)


def show(result):
    print(result.last_agent.name, repr(result.final_output), result.context_wrapper.usage)
    print(json.dumps(result.to_input_list()), [each.response_id for each in result.raw_responses])


async def add_item(ctx: RunContextWrapper[Basket], item: str) -> str:
    ctx.context.items.append(await awork("add_item"))
    print("added", item)
    return item


@function_tool
def price(item: str, count: int) -> str:
    return work("price")


@function_tool
async def find(query: str) -> Parcel:
    return Parcel(city=await awork("find"), grams=len(query))


async def parallel_tools():
    async def weigh(ctx: RunContextWrapper[Basket], arguments: str) -> str:
        ctx.context.items.append(await awork("weigh"))
        return arguments

    handmade = FunctionTool("weigh", "Weighs a parcel", Parcel.model_json_schema(), weigh)
    shop, basket = agent("Shop", tools=[function_tool(add_item), price, find, handmade]), Basket()
    runs = [Runner.run(shop, f"Order {n}", context=basket, hooks=Counting()) for n in range(2)]
    for result in await asyncio.gather(*runs):
        show(result)
    return [basket.items, basket.finished]


def run_sync():
    model = agents.OpenAIChatCompletionsModel(MODEL, AsyncOpenAI())
    show(Runner.run_sync(Agent("Shop", model=model, tools=[price, find]), "How much?"))


async def handoffs():
    triage = agent("Triage", tools=[price, find], handoffs=[agent("Billing")])
    show(await Runner.run(triage, "I paid twice"))


async def agents_as_tools():
    def on_stream(event):
        print(event["agent"].name, event["event"].type)

    @function_tool
    async def review(ctx: RunContextWrapper, text: str) -> str:
        result = await Runner.run(agent("Reviewer"), text)
        ctx.usage.add(result.context_wrapper.usage)
        return result.final_output

    french = agent("French", tools=[find]).as_tool("to_french", "Translates", on_stream=on_stream)
    # An error in this one becomes text for the editor's model.
    german = agent("German", instructions=f"About order {ORDER}", tools=[price]).as_tool(
        "to_german", "Translates"
    )
    result = await Runner.run(agent("Editor", tools=[french, german, review]), "Good morning")
    show(result)
    return result.context_wrapper.usage.requests


async def streaming():
    result = Runner.run_streamed(agent("Shop", tools=[price, find]), "Where is it?")
    async for event in result.stream_events():
        print(event.data.model_dump_json() if event.type == "raw_response_event" else event.type)
    show(result)


async def structured_output():
    result = await Runner.run(agent("Packer", tools=[price, find], output_type=Parcel), "Pack it")
    show(result)
    return type(result.final_output).__name__


async def guardrails():
    @agents.input_guardrail
    async def on_topic(ctx, agent_, text):
        verdict = await Runner.run(agent("Checker", output_type=Parcel), text)
        return agents.GuardrailFunctionOutput(verdict.final_output, tripwire_triggered="homework" in text)

    shop = agent("Shop", tools=[price, find], input_guardrails=[on_topic])
    show(await Runner.run(shop, "A kettle"))
    try:
        await Runner.run(shop, "Do my homework")
    except agents.InputGuardrailTripwireTriggered as tripped:
        return tripped.guardrail_result.output.output_info.city


async def slow() -> str:
    return await asyncio.sleep(60, "late")


async def errors():
    def broken() -> str:
        raise LookupError(work("broken"))

    show(await Runner.run(agent("Shop", tools=[function_tool(broken)]), "Go"))
    fatal = function_tool(broken, failure_error_function=None)
    try:
        await Runner.run(agent("Doomed", tools=[fatal, find, function_tool(slow)]), "Go")
    except agents.UserError as error:
        return str(error)


@since("openai-agents", "0.9")
async def timeouts():
    show(await Runner.run(agent("Shop", tools=[function_tool(slow, timeout=0.02), find]), "Go"))


async def subclassed():
    class Scale(FunctionTool):
        def __init__(self):
            super().__init__("weigh", "Weighs a parcel", Parcel.model_json_schema(), self.on_invoke_tool)

        async def on_invoke_tool(self, ctx, arguments):
            return await awork("weigh")

    class Watching(agents.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            seen.append(tool is scale and tool.on_invoke_tool.__self__ is scale)

    scale, seen = Scale(), []
    show(await Runner.run(agent("Shop", tools=[scale]), "Go", hooks=Watching()))
    return seen


@since("openai-agents", "0.8")
async def approval():
    @function_tool(needs_approval=True)
    def refund(cents: int) -> str:
        return work("refund")

    @function_tool(needs_approval=True)
    def close_account() -> str:
        return work("close_account")

    async def is_heavy(ctx, arguments, call_id):
        return await asyncio.sleep(0, False)

    schema = Parcel.model_json_schema()
    weigh = FunctionTool("weigh", "Weighs", schema, lambda ctx, text: awork("weigh"), needs_approval=is_heavy)
    desk = agent("Desk", tools=[refund, close_account, find, weigh])
    paused = await Runner.run(desk, "I want out")
    state = await agents.RunState.from_string(desk, paused.to_state().to_string())
    for request in state.get_interruptions():
        (state.approve if request.name == "refund" else state.reject)(request)
    show(await Runner.run(desk, state))


async def marked_tools():
    basket, tool = Basket(), function_tool(redrive.tool(effect="read")(add_item))
    show(await Runner.run(agent("Shop", tools=[tool]), "One more", context=basket))
    return basket.items


async def sessions():
    async def chat(session):
        for question in ("A kettle", "And a mug"):
            await Runner.run(shop, question, session=session)
        print(await session.pop_item(), await session.get_items(limit=2))
        session.close()

    shop = agent("Shop", tools=[price])
    await asyncio.gather(chat(agents.SQLiteSession("Ada", "chats.db")), chat(agents.SQLiteSession("Bob")))


async def on_server():
    config = agents.RunConfig(group_id="lesser")
    result = Runner.run_streamed(agent("Shop"), "Hello", conversation_id="conv_1", run_config=config)
    print(len([each async for each in result.stream_events()]))


async def in_group():
    with agents.trace("Shop", group_id="chat-7"):
        show(await Runner.run(agent("Shop"), "Hello"))


async def executors():
    class Editor:
        def create_file(self, operation):
            operation.ctx_wrapper.context.items.append(operation.path)
            return agents.ApplyPatchResult(output=work("create_file"))

    def local_shell(request):
        return work("local_shell")

    async def shell(request):
        return agents.ShellResult([agents.ShellCommandOutput(stdout=await awork("shell"))])

    drivers = dict.fromkeys(agents.Computer.__abstractmethods__, lambda self: work("computer"))
    approved = {"needs_approval": True, "on_approval": lambda ctx, item: {"approve": True}}
    tools = [
        agents.ShellTool(shell, **({} if is_before("openai-agents", "0.8") else approved)),
        agents.ApplyPatchTool(Editor()),
        agents.ComputerTool(type("Screen", (agents.Computer,), drivers)()),
    ]
    model = Scripted(
        shell_call={"action": {"commands": ["ls"]}},
        apply_patch_call={"operation": {"type": "create_file", "path": "a.txt", "diff": "+a"}},
        computer_call={"action": {"type": "screenshot"}, "pending_safety_checks": []},
    )
    basket = Basket()
    show(await Runner.run(Agent("Coder", model=model, tools=tools), "Go", context=basket))
    # Early releases cannot tell the two kinds of shell apart.
    model = Scripted(local_shell_call={"action": {"type": "exec", "command": ["ls"], "env": {}}})
    show(await Runner.run(Agent("Coder", model=model, tools=[agents.LocalShellTool(local_shell)]), "Go"))
    return basket.items


@since("openai-agents", "0.14")
async def custom_tool():
    tool = agents.CustomTool("sql", "Runs SQL", lambda ctx, text: awork("sql"))
    model = Scripted(custom_tool_call={"name": "sql", "input": "select 1"})
    show(await Runner.run(Agent("Analyst", model=model, tools=[tool]), "Go"))


async def remembering():
    notebook, closed_over = Notebook(), []

    def in_closure(text: str) -> None:
        closed_over.append(text)

    tools = [function_tool(each) for each in (in_global, in_closure, notebook.in_method)]
    NOTES.clear()
    await Runner.run(agent("Clerk", tools=tools), "Take notes")
    return [NOTES, closed_over, notebook.pages]


async def tracing():
    class Exporter(BackendSpanExporter):
        def export(self, items):
            work("export")
            super().export(items)

    class Listener(agents.TracingProcessor):
        @redrive.step
        def note(self, *args, **options):
            pass

        on_trace_start = on_trace_end = on_span_start = on_span_end = on_model_call_start = note
        shutdown = force_flush = note

    exporter = Exporter(endpoint=f"{os.environ['MOCK_URL']}/echo")
    batches = BatchTraceProcessor(exporter, schedule_delay=0.01)
    agents.set_trace_processors([batches, Listener()])
    agents.set_tracing_disabled(False)
    with agents.trace("Errand") as trace, agents.custom_span("whole") as span:
        show(await Runner.run(agent("Shop", tools=[price, find]), "Go"))
    print(trace.trace_id, span.span_id, span.started_at, span.ended_at)
    batches.force_flush()
    agents.set_tracing_disabled(True)


async def script():
    @function_tool
    async def look_up(order: int) -> str:
        return await awork("look_up")

    settings = agents.ModelSettings(max_tokens=80, temperature=0)
    shop = Agent("Shop", model=MODEL, tools=[look_up], model_settings=settings)
    # A tiny model may call the tool again and again.
    with contextlib.suppress(agents.MaxTurnsExceeded):
        show(await Runner.run(shop, "Use the tool to look up order 17", max_turns=2))
    print("done")


EXAMPLES = [
    agents_as_tools,
    parallel_tools,
    run_sync,
    handoffs,
    streaming,
    structured_output,
    guardrails,
    errors,
    timeouts,
    subclassed,
    approval,
    marked_tools,
    tracing,
    sessions,
    on_server,
    in_group,
    executors,
    custom_tool,
]

if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]]())
