"""Results are paired with requests by the order in which they finish."""

import asyncio

from lag import FIXED, lag

import redrive

CITIES = {"Leeds": 4, "Lyon": 14, "Lodz": 45}


@redrive.tool(effect="read")
async def forecast(city):
    await asyncio.sleep(lag(CITIES[city]))
    return f"rain in {city}"


async def main():
    tasks = [asyncio.create_task(forecast(city)) for city in CITIES]
    texts = [await each for each in (tasks if FIXED else asyncio.as_completed(tasks))]
    assert all(city in text for city, text in zip(CITIES, texts, strict=True)), texts


asyncio.run(main())
