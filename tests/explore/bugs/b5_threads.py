"""Results are paired with requests by the order in which they finish."""

import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from lag import FIXED, lag

import redrive

CITIES = {"Leeds": 4, "Lyon": 14, "Lodz": 45}


@redrive.tool(effect="read")
def forecast(city):
    time.sleep(lag(CITIES[city]))
    return f"rain in {city}"


with ThreadPoolExecutor() as pool:
    futures = [pool.submit(forecast, city) for city in CITIES]
    pairs = {
        city: each.result()
        for city, each in zip(CITIES, futures if FIXED else as_completed(futures), strict=True)
    }
assert all(city in text for city, text in pairs.items())
