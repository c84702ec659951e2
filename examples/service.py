"""A support service that streams a model's answer, and refunds only once a person has approved.

    uvicorn redrive.examples.service:app
    curl -N localhost:8000/tickets --json '{"customer": "17", "text": "My kettle leaks."}'
    curl localhost:8000/tickets/RUN/approval --json '{"approved": true}'
    redrive replay RUN

It needs fastapi and openai, with OPENAI_API_KEY set, and OPENAI_BASE_URL for a local model.
"""

import asyncio
import json
import os
import uuid
from collections.abc import AsyncIterator
from typing import Any

import openai
from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

import redrive

MODEL = os.environ.get("SUPPORT_MODEL", "gpt-4o-mini")
# All runs share these, as they would unrecorded.
client = openai.AsyncOpenAI()
model_slots = asyncio.Semaphore(50)


class Ledger:
    """Stands for a pool of connections to a database."""

    def __init__(self) -> None:
        self.total = 0


@redrive.tool
async def refund(ledger: Ledger, customer: str, cents: int) -> str:
    await asyncio.sleep(0.005)
    ledger.total += cents
    return uuid.uuid4().hex


async def support(customer: str, text: str, *, ledger: Ledger) -> AsyncIterator[dict[str, Any]]:
    async with model_slots:
        question: Any = [{"role": "user", "content": f"Customer {customer} writes: {text}"}]
        async for chunk in await client.chat.completions.create(model=MODEL, messages=question, stream=True):
            if chunk.choices and (token := chunk.choices[0].delta.content):
                yield {"token": token}
    yield {"approve": f"a refund of 500 cents to customer {customer}"}
    async with asyncio.timeout(3600):
        is_approved = await redrive.receive("approval")
    yield {"receipt": await refund(ledger, customer, 500) if is_approved else None}


class Ticket(BaseModel):
    customer: str
    text: str


class Decision(BaseModel):
    approved: bool


app = FastAPI()
ledger = Ledger()
running: dict[str, Any] = {}


@app.post("/tickets")
async def open_ticket(ticket: Ticket) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        who, handles = ticket.customer, {"ledger": ledger}
        async with redrive.start(support, who, ticket.text, handles=handles, tags={"customer": who}) as run:
            # A run that is not recorded has no id.
            running[name := run.id or uuid.uuid4().hex] = run
            try:
                yield json.dumps({"run": name}) + "\n"
                async for item in run.output():
                    yield json.dumps(item) + "\n"
            finally:
                del running[name]

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.post("/tickets/{name}/approval", status_code=204)
async def decide(name: str, decision: Decision) -> None:
    if name not in running:
        raise HTTPException(404, "No such ticket is open.")
    await running[name].send("approval", decision.approved)


@app.get("/stats")
async def stats() -> dict[str, int]:
    return redrive.stats() | {"refunded": ledger.total}
