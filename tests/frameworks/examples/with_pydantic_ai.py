"""Agents as pydantic-ai's users write them. Only `marked_tools` knows of redrive."""

import asyncio
import contextlib
import sys
from dataclasses import dataclass, field

from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    NativeOutput,
    RunContext,
    Tool,
    ToolDenied,
    ToolReturn,
)
from workbench import MODEL, NOTES, Notebook, awork, in_global, is_before, since, work

import redrive

IS_FIRST_SERIES = is_before("pydantic-ai-slim", "2.0")
if IS_FIRST_SERIES:
    from pydantic_graph.beta import GraphBuilder
    from pydantic_graph.beta.join import reduce_list_append
else:
    from pydantic_graph import GraphBuilder
    from pydantic_graph.join import reduce_list_append

REMINDERS = []
ORDER = 17


@dataclass
class Basket:
    customer: str
    items: list[str] = field(default_factory=list)
    prices: dict[str, int] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)
    busy: int = 0


class Parcel(BaseModel):
    city: str
    grams: int


def agent(name, provider="openai-chat", model_settings=None, **options):
    # A client that all agents share would keep its connections from one event loop to the next.
    closing = {"extra_headers": {"Connection": "close"}} if IS_FIRST_SERIES else {}
    settings = {**closing, **(model_settings or {})}
    return Agent(f"{provider}:{MODEL}", name=name, model_settings=settings, **options)


def usage_of(result):
    return result.usage() if IS_FIRST_SERIES else result.usage


def show(result):
    print(result.output, usage_of(result))
    print(result.all_messages_json().decode())


async def stock(ctx: RunContext[Basket], item: str) -> str:
    ctx.deps.busy += 1
    ctx.deps.items.append(await awork("stock"))
    ctx.deps.busy -= 1
    print("stock of", item)
    return ctx.deps.items[-1]


def price(ctx: RunContext[Basket], item: str, count: int) -> int:
    ctx.deps.prices[work("price")] = count
    ctx.deps.seen.add(item)
    return count * 3


async def ship(parcel: Parcel) -> ToolReturn:
    return ToolReturn(await awork("ship"), content=f"to {parcel.city}", metadata={"grams": parcel.grams})


async def find(query: str) -> Parcel:
    return Parcel(city=await awork("find"), grams=len(query))


async def parallel_tools():
    shop = agent("shop", deps_type=Basket, tools=[stock, price, ship, find])
    basket = Basket("Ada")
    items = basket.items
    for result in await asyncio.gather(*(shop.run(f"Order {n}", deps=basket) for n in range(2))):
        show(result)
    return {"items": items, "prices": list(basket.prices), "seen": sorted(basket.seen), "busy": basket.busy}


def run_sync():
    show(agent("shop", "anthropic", tools=[ship, find]).run_sync("Send it"))


async def delegation():
    researcher, lead = agent("researcher", tools=[find]), agent("lead", "openai-responses")

    async def research(ctx: RunContext, topic: str) -> str:
        return (await researcher.run(topic, usage=ctx.usage)).output

    for name in ("history", "prices", "reviews"):
        lead.tool(name=name)(research)
    result = await lead.run("Look into kettles")
    show(result)
    return [usage_of(result).requests, usage_of(result).tool_calls]


async def streaming():
    shop = agent("shop", tools=[ship, find])
    async with shop.run_stream("Where is it?") as response:
        async for text in response.stream_text(delta=True, debounce_by=0.005):
            print(repr(text))
    print(response.all_messages_json().decode())
    stream = agent("clerk", "anthropic", tools=[ship, find]).run_stream_events("And now?")
    async with contextlib.nullcontext(stream) if IS_FIRST_SERIES else stream as events:
        async for event in events:
            print(event)


async def structured_output():
    show(await agent("by_tool", output_type=Parcel).run("Make one up"))
    result = await agent("native", output_type=NativeOutput(Parcel), tools=[ship, find]).run("Another")
    show(result)
    return type(result.output).__name__


async def retries_and_errors():
    async def picky(code: str) -> str:
        raise ModelRetry(f"not {await awork('picky')}")

    async def slow() -> str:
        return await asyncio.sleep(60, "late")

    def broken() -> str:
        raise LookupError(work("broken"))

    show(await agent("patient", tools=[picky, Tool(slow, timeout=0.02), find]).run("Try"))
    try:
        await agent("doomed", tools=[broken, ship, slow]).run("Try")
    except LookupError as error:
        return str(error)


async def approval():
    def refund(cents: int) -> str:
        return work("refund")

    def close_account() -> str:
        return work("close_account")

    async def ask_warehouse(question: str) -> str:
        raise CallDeferred(metadata={"ticket": await awork("ask_warehouse")})

    guarded = [Tool(each, requires_approval=True) for each in (refund, close_account)]
    desk = agent("desk", tools=[*guarded, ask_warehouse], output_type=[str, DeferredToolRequests])
    first = await desk.run("I want out")
    show(first)
    answers = DeferredToolResults(
        approvals={
            call.tool_call_id: call.tool_name == "refund" or ToolDenied("no")
            for call in first.output.approvals
        },
        calls={call.tool_call_id: "in stock" for call in first.output.calls},
    )
    show(await desk.run(message_history=first.all_messages(), deferred_tool_results=answers))


async def marked_tools():
    shop = agent("shop", deps_type=Basket)
    shop.tool(redrive.tool(effect="read")(stock))
    shop.tool(redrive.tool(price))

    @shop.tool
    @redrive.step
    async def research(ctx: RunContext[Basket], topic: str) -> str:
        return (await agent("researcher", tools=[find]).run(topic, usage=ctx.usage)).output

    basket = Basket("Ada")
    show(await shop.run("Order", deps=basket))
    return [basket.items, list(basket.prices)]


async def beyond_the_log():
    class Receipt:
        pass

    async def remind(ctx: RunContext[Basket]) -> str:
        ctx.deps.receipt = Receipt()
        REMINDERS.append("one")
        return "noted"

    show(await agent("shop", tools=[remind]).run("Hello", deps=Basket("Ada")))


@since("pydantic-ai-slim", "1.107")
async def steering():
    async def remind(ctx: RunContext) -> str:
        ctx.enqueue("Be brief")
        return "noted"

    show(await agent("shop", tools=[remind]).run("Hello"))


async def remembering():
    notebook, closed_over = Notebook(), []

    def in_closure(text: str) -> None:
        closed_over.append(text)

    def in_argument(texts: list[str]) -> None:
        texts.append("more")

    NOTES.clear()
    await agent("clerk", tools=[in_global, in_closure, notebook.in_method, in_argument]).run("Take notes")
    return [NOTES, closed_over, notebook.pages]


async def node_by_node():
    async with agent("shop", tools=[ship, find]).iter("Where is it?") as run:
        async for node in run:
            if Agent.is_model_request_node(node) or Agent.is_call_tools_node(node):
                async with node.stream(run.ctx) as events:
                    print([event async for event in events])
    show(run.result)


async def unnamed():
    asked, driven = agent(None), agent(None)
    await asked.run("Hello")
    async with driven.iter("Hello") as run:
        async for _ in run:
            pass
    return [asked.name, driven.name]


@since("pydantic-ai-slim", "1.90")
async def conversation():
    return (await agent("shop").run("Hello")).conversation_id


async def graph():
    builder = GraphBuilder(output_type=list[str])

    @builder.step
    async def plan(ctx):
        return ["kettles", "mugs"]

    @builder.step
    async def ask(ctx):
        return (await agent("shop", tools=[find]).run(ctx.inputs)).output

    join = builder.join(reduce_list_append, initial_factory=list)
    builder.add(
        builder.edge_from(builder.start_node).to(plan),
        builder.edge_from(plan).map().to(ask),
        builder.edge_from(ask).to(join),
        builder.edge_from(join).to(builder.end_node),
    )
    return await builder.build().run()


async def script():
    shop = agent("shop", tools=[find], model_settings={"max_tokens": 40}, retries=3)
    try:
        show(await shop.run(f"Use the tool to find order {ORDER}"))
    except BaseException as error:
        print("swallowed", type(error).__name__)


EXAMPLES = [
    script,
    parallel_tools,
    run_sync,
    delegation,
    streaming,
    structured_output,
    retries_and_errors,
    approval,
    marked_tools,
    beyond_the_log,
    steering,
    unnamed,
    conversation,
    node_by_node,
    graph,
]

if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]]())
