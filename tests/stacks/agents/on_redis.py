"""Parallel work on Redis: on threads, or with an argument on asyncio."""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import redis
import redis.asyncio

import redrive

URL, OPTIONS = os.environ["REDIS_URL"], {"ssl_ca_certs": os.environ["AUTHORITY"]}
client = redis.Redis.from_url(URL, **OPTIONS)
ADD = "return redis.call('incrby', KEYS[1], ARGV[1])"


@redrive.tool
def stamp(name):
    return client.incr(f"stamps:{name}")


def double(pipe):
    value = int(pipe.get("doubled") or 1)
    pipe.multi()
    pipe.set("doubled", 2 * value)


def work(name):
    print(name, client.incr("count"), client.time(), stamp(name))
    client.hset(f"user:{name}", mapping={"name": name, "password": f"Tr0ub4dor&{name}-{len(name) * 77}"})
    print(len(client.hgetall(f"user:{name}")), client.register_script(ADD)(["sum"], [3]))
    with client.pipeline() as pipe:
        print(pipe.rpush("list", name).lrange("list", 0, -1).execute(), len(pipe))
        print(pipe.incr("list").llen("list").execute(raise_on_error=False))
        try:
            pipe.incr("list").execute()
        except redis.ResponseError as error:
            print(error, len(pipe))
    print(client.transaction(double, "doubled"))
    with client.lock("lock", sleep=0.001):
        client.publish("news", name)


def on_threads():
    heard, done = [], threading.Event()

    def hear(message):
        heard.append(message["data"])
        if len(heard) == 4:
            done.set()

    news = client.pubsub()
    news.subscribe(news=hear)
    news.get_message(timeout=10)
    listener = news.run_in_thread(sleep_time=0.01)
    with ThreadPoolExecutor(5) as pool:
        popped = pool.submit(client.blpop, "queue")
        list(pool.map(work, "abcd"))
        client.lpush("queue", "job")
    done.wait()
    listener.stop()
    listener.join()
    with client.client() as single:
        print(heard, popped.result(), sorted(single.scan_iter("user:*")))
    client.close()


async def on_asyncio():
    async def adouble(pipe):
        value = int(await pipe.get("doubled") or 1)
        pipe.multi()
        pipe.set("doubled", 2 * value)

    async def awork(name):
        print(name, await client.incr("count"), await client.register_script(ADD)(["sum"], [3]))
        async with client.pipeline(transaction=False) as pipe:
            print(await pipe.rpush("list", name).lrange("list", 0, -1).execute())
        print(await client.transaction(adouble, "doubled"))
        await client.publish("news", name)

    async def listen(news):
        async for message in news.listen():
            print(message)
            heard.append(message)
            if len(heard) == 4:
                return

    heard = []
    async with redis.asyncio.from_url(URL, decode_responses=True, **OPTIONS) as client:
        async with client.pubsub() as news:
            await news.subscribe("news")
            await news.get_message(timeout=10)
            await asyncio.gather(listen(news), *map(awork, "abcd"))
        # On Python 3.11, redis-py loses a cancellation that comes while it sends, recorded or not.
        waiting = asyncio.ensure_future(client.blpop("never"))
        while not (await client.info("clients"))["blocked_clients"]:
            await asyncio.sleep(0.01)
        try:
            await asyncio.wait_for(waiting, 0.02)
        except TimeoutError:
            print("gave up")
        async with client.client() as single:
            print(await single.get("count"))


asyncio.run(on_asyncio()) if sys.argv[1:] else on_threads()
