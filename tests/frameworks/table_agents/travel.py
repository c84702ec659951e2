"""Two tools for any framework. Each body leaves a line in ledger.txt."""

import asyncio
import atexit
import os
import random
import sys
import time

ASK = "What are the weather and the fare for Oslo?"
URL, KEY = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
_dice = random.SystemRandom()
# With this argument, `weather` keeps something in the agent's memory.
REMEMBERS, visited = "remember" in sys.argv, []
atexit.register(lambda: print("visited", len(visited)))


def answer(question):
    with open("ledger.txt", "a") as ledger:
        print(question, file=ledger)
    return f"{question}: {_dice.getrandbits(32):x}"


def weather(city: str) -> str:
    """The weather in a city.

    Args:
        city: Its name.
    """
    time.sleep(_dice.uniform(0, 0.05))
    if REMEMBERS:
        visited.append(city)
    return answer(f"weather in {city}")


def fare(city: str) -> str:
    """The fare to a city.

    Args:
        city: Its name.
    """
    time.sleep(_dice.uniform(0, 0.05))
    return answer(f"fare to {city}")


async def hotels(city: str) -> str:
    """Hotels in a city."""
    await asyncio.sleep(_dice.uniform(0, 0.05))
    return answer(f"hotels in {city}")
