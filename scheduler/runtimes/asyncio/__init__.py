"""asyncio under the baton. The agent's callbacks get a *lane*, a queue of their own, in the real loop.

Start with `lane.py` for that queue, and `driver.py` for what runs it. trio plays no part here.
"""
