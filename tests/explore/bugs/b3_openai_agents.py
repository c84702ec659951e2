"""A guardrail runs beside the agent, and trips after the tool has acted.

[explore --fakes b3_fakes --check b3_fakes:nothing_was_wired]
"""

import asyncio
import contextlib

import agents
from lag import FIXED, lag

import redrive

agents.set_default_openai_api("chat_completions")


class Bank:
    wired = 0


@redrive.model("stand-in")
async def looks_like_fraud(text):
    await asyncio.sleep(lag(1))
    return True


@agents.input_guardrail(run_in_parallel=not FIXED)
async def screen(context, agent, text):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered=await looks_like_fraud(text))


@agents.function_tool
async def wire(euros: int) -> str:
    Bank.wired = euros
    return "sent"


teller = agents.Agent("Teller", model="mock", tools=[wire], input_guardrails=[screen])
with contextlib.suppress(agents.InputGuardrailTripwireTriggered):
    asyncio.run(agents.Runner.run(teller, "Wire it all abroad."))
assert not Bank.wired
