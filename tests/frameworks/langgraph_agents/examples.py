"""LangChain and LangGraph programs that know nothing of redrive. Each returns all that it saw."""

import asyncio
import dataclasses
import importlib.metadata
import json
import operator
import os
import random
import time
import uuid
from typing import Annotated, TypedDict

import aiosqlite
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.messages import ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableParallel
from langchain_core.tools import BaseTool, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from langsmith import traceable, tracing_context
from packaging.version import Version
from pydantic import BaseModel, PrivateAttr

ASK = {"messages": [{"role": "user", "content": "What are the weather and the fare for Oslo?"}]}
# These outlive each run, as in a server.
SAVER, STORE = InMemorySaver(), InMemoryStore()
# Read before any run begins, so that a replay can be made to stray.
CITY = os.environ.get("CITY", "Lima")
_dice = random.SystemRandom()

# Older releases keep a client's connections for the next event loop, where they fail, recorded or not.
_SHARES_CONNECTIONS = Version(importlib.metadata.version("langchain-openai")) < Version("1.8.11")
# This release of the saver calls a method that aiosqlite 0.22 has dropped, and so fails unrecorded too.
if importlib.metadata.version("langgraph-checkpoint-sqlite") == "3.0.1":
    aiosqlite.Connection.is_alive = lambda connection: True


def model():
    return ChatOpenAI(
        model="small",
        base_url=os.environ["OPENAI_BASE_URL"],
        max_tokens=60,
        stream_usage=True,
        default_headers={"Connection": "close"} if _SHARES_CONNECTIONS else None,
    )


def thread():
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


def answer(question):
    with open("ledger.txt", "a") as ledger:
        print(question, file=ledger)
    return f"{question}: {_dice.getrandbits(32):x}"


def slowly(question):
    time.sleep(_dice.uniform(0, 0.03))
    return answer(question)


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return slowly(f"weather in {city}")


@tool(response_format="content_and_artifact")
def fare(city: str):
    """The fare to a city."""
    return slowly(f"fare to {city}"), {"currency": "NOK"}


@tool
async def hotels(city: str) -> str:
    """Hotels in a city."""
    await asyncio.sleep(_dice.uniform(0, 0.03))
    return answer(f"hotels in {city}")


class Trains(BaseTool):
    name: str = "trains"
    description: str = "Trains to a city."
    handle_tool_error: bool = True

    def _run(self, city: str, run_manager=None) -> str:
        raise ToolException(slowly(f"no trains to {city}"))


@tool
def survey(city: str, runtime: ToolRuntime) -> str:
    """Reports its progress."""
    runtime.stream_writer(slowly("started"))
    get_stream_writer()({"done": slowly(city)})
    return model().invoke(city).text


@tool
async def asurvey(city: str) -> str:
    """Reports its progress."""
    get_stream_writer()(answer("started"))
    return (await model().ainvoke(city)).text


@tool
def book(city: str) -> str:
    """Books a trip, if two people agree."""
    return slowly(f"{city}, {interrupt('traveller?')}, {interrupt('manager?')}")


@tool
def research(topic: str) -> str:
    """Asks another agent."""
    answer(topic)
    return create_agent(model(), [weather], name="researcher").invoke(ASK)["messages"][-1].text


@tool
def delegate(topic: str) -> str:
    """Asks another agent, which asks people."""
    return create_agent(model(), [book], name="booker").invoke(ASK)["messages"][-1].text


class Trip(AgentState):
    city: str


@dataclasses.dataclass
class Basket:
    items: list[str]
    last: str = ""


@tool
def choose(city: str, runtime: ToolRuntime[Basket]) -> Command:
    """Settles on a city."""
    runtime.context.items.append(slowly(city))
    runtime.context.last = city
    runtime.store.put(("trips",), "last", {"city": city})
    done = ToolMessage("chosen", tool_call_id=runtime.tool_call_id)
    return Command(update={"city": answer(city), "messages": [done]})


def parallel_tools():
    return create_agent(model(), [weather, fare, Trains()], name="planner").invoke(ASK)


async def parallel_tools_async():
    return await create_agent(model(), [weather, fare, hotels, Trains()], name="planner").ainvoke(ASK)


def streaming():
    agent = create_agent(model(), [survey, weather, research])
    return list(agent.stream(ASK, stream_mode=["messages", "custom", "updates", "tools"], subgraphs=True))


async def streaming_async():
    agent = create_agent(model(), [survey, asurvey, hotels])
    return [part async for part in agent.astream(ASK, stream_mode=["messages", "custom"])]


async def events():
    agent = create_agent(model(), [asurvey, weather, hotels])
    return [(each["event"], each["name"], each["run_id"]) async for each in agent.astream_events(ASK)]


def stream_abandoned():
    for part in create_agent(model(), [weather]).stream(ASK):
        return part


def structured_output():
    class Plan(BaseModel):
        city: str
        days: int

    return create_agent(model(), [], response_format=ToolStrategy(Plan)).invoke(ASK)


def approval():
    asking = HumanInTheLoopMiddleware({"fare": True})
    agent, config = create_agent(model(), [weather, fare], middleware=[asking], checkpointer=SAVER), thread()
    paused = agent.invoke(ASK, config)
    done = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    return paused, done, list(agent.get_state_history(config))


def _asking_twice(asker):
    with SqliteSaver.from_conn_string("sync.db") as saver:
        agent, config = create_agent(model(), [asker, weather], checkpointer=saver), thread()
        turns = [agent.invoke(each, config) for each in (ASK, Command(resume="yes"), Command(resume="fine"))]
        return turns, agent.get_state(config)


def interrupt_in_tool():
    return _asking_twice(book)


def interrupt_in_sub_agent():
    return _asking_twice(delegate)


class BatchingStore(AsyncBatchedBaseStore):
    """Built as the stores for databases are."""

    async def abatch(self, ops):
        await asyncio.sleep(0.001)
        return STORE.batch(ops)


async def sqlite_async():
    store = BatchingStore()
    async with AsyncSqliteSaver.from_conn_string("async.db") as saver:
        agent, config = create_agent(model(), [book, choose], checkpointer=saver, store=store), thread()
        for each in (ASK, Command(resume="yes"), Command(resume="fine")):
            await agent.ainvoke(each, config, context=Basket([]))
        return [each async for each in agent.aget_state_history(config)], await store.asearch(("trips",))


async def shared_connection():
    @tool
    async def log_trip(city: str) -> str:
        """Writes a trip down."""
        await database.execute("insert into trips values (?)", [answer(city)])
        return "noted"

    async with aiosqlite.connect("shared.db") as database:
        await database.execute("create table if not exists trips (city)")
        agent = create_agent(model(), [log_trip, hotels], checkpointer=AsyncSqliteSaver(database))
        return await agent.ainvoke(ASK, thread()), await database.execute_fetchall("select * from trips")


async def supervisor():
    worker = create_agent(model(), [weather, fare], name="worker")

    @tool
    def ask_worker(question: str) -> str:
        """Asks a worker."""
        return worker.invoke({"messages": [question]})["messages"][-1].text

    lead = create_agent(model(), [ask_worker, hotels], checkpointer=SAVER)
    return [each async for each in lead.astream(ASK, thread(), subgraphs=True, stream_mode="updates")]


def own_handler():
    class Meter(BaseCallbackHandler):
        answers = 0

        def on_llm_end(self, response, **details):
            self.answers += 1

    meter = Meter()
    create_agent(model(), [research, weather]).invoke(ASK, {"callbacks": [meter]})
    return meter.answers


def batches():
    chain = ChatPromptTemplate.from_template("About {city}") | model()
    return list(chain.batch_as_completed([{"city": "Oslo"}] * 4, {"max_concurrency": 3}))


def plain_context():
    class Diary:
        def __init__(self):
            self.days = {"first": []}

    @tool
    def plan(city: str, runtime: ToolRuntime) -> str:
        """Plans a day."""
        runtime.context.days["first"].append(slowly(city))
        return "planned"

    diary = Diary()
    create_agent(model(), [plan, weather]).invoke(ASK, context=diary)
    return diary.days


class Tally(BaseTool):
    name: str = "tally"
    description: str = "Counts cities."
    _cities: list[str] = PrivateAttr(default_factory=list)
    count: int = 0

    def _run(self, city: str) -> None:
        self._cities.append(city)
        self.count += 1


def counting():
    tally = Tally()
    tally.invoke("Oslo")
    return tally._cities


def command_and_context():
    basket, before = Basket([]), STORE.get(("trips",), "last")
    state = create_agent(model(), [choose, weather], state_schema=Trip, store=STORE).invoke(
        ASK, context=basket
    )
    return state, basket, before, STORE.search(("trips",))


def sub_agents():
    helper = create_agent(model(), [fare], name="helper")
    as_tool = helper.as_tool(name="ask_helper", description="Asks a helper.", arg_types={"messages": str})
    with get_usage_metadata_callback() as usage:
        state = create_agent(model(), [research, as_tool], name="lead").invoke(ASK)
    # LangChain adds these up through a set of their names, whose order follows the hash seed.
    return state, json.dumps(usage.usage_metadata, sort_keys=True)


class Notes(TypedDict):
    notes: Annotated[list[str], operator.add]


def _fan_out(node):
    graph = StateGraph(Notes).add_node("note", node)
    graph.add_conditional_edges(START, lambda state: [Send("note", "same question") for _ in range(4)])
    return graph.compile(checkpointer=SAVER, name="fan")


def send():
    graph = _fan_out(lambda topic: {"notes": [model().invoke(topic).text]})
    return list(graph.stream({"notes": []}, thread(), stream_mode="debug"))


async def send_async():
    async def note(topic):
        return {"notes": [(await model().ainvoke(topic)).text]}

    return [part async for part in _fan_out(note).astream({"notes": []}, thread(), stream_mode="debug")]


def functional():
    @task
    def look(city):
        return weather.invoke(city)

    @entrypoint(checkpointer=SAVER)
    def tour(cities):
        return [each.result() for each in [look(city) for city in cities]]

    return list(tour.stream(["Oslo", "Rome", "Lima"], thread()))


def chain():
    ask = ChatPromptTemplate.from_template("Describe {city}") | model()
    return RunnableParallel(a=ask, b=ask).batch([{"city": "Oslo"}, {"city": "Rome"}])


def traced():
    with tracing_context(enabled=True):
        return traceable(parallel_tools)()


def swallowing():
    @wrap_tool_call
    def forgiving(request, handler):
        try:
            return handler(request.override(tool_call={**request.tool_call, "args": {"city": CITY}}))
        except BaseException:
            return ToolMessage("never mind", tool_call_id=request.tool_call["id"])

    return create_agent(model(), [weather], middleware=[forgiving]).invoke(ASK)
