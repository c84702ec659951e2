"""Two nodes each see that a flag in memory is not set, and both refund."""

import asyncio
from typing import TypedDict

from lag import FIXED, lag
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

import redrive

refunded, receipts = set(), []


class Ticket(TypedDict):
    order: str


@redrive.model("stand-in")
async def advise(role, milliseconds):
    await asyncio.sleep(lag(milliseconds))
    return "refund"


@redrive.tool
async def refund(order):
    await asyncio.sleep(lag(2))
    return "receipt"


def desk(role, milliseconds):
    async def settle(ticket):
        if await advise(role, milliseconds) == "refund" and ticket["order"] not in refunded:
            if FIXED:
                refunded.add(ticket["order"])
            receipts.append(await refund(ticket["order"]))
            refunded.add(ticket["order"])

    return settle


graph = StateGraph(Ticket)
for role, milliseconds in (("billing", 5), ("shipping", 30)):
    graph.add_node(role, desk(role, milliseconds)).add_edge(START, role)
config = {"configurable": {"thread_id": "17"}}
asyncio.run(graph.compile(InMemorySaver()).ainvoke({"order": "A-17"}, config))
assert len(receipts) == 1
