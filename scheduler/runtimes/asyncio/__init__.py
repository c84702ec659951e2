"""asyncio under the baton. The agent's callbacks get a *lane*, a queue of their own, in the real loop.

Start with `lane.py` for that queue, and `driver.py` for what runs it. trio plays no part here.
"""

# Before `_asyncio`, which `lane.py` imports. In the other order, Python 3.11 loses track of the current task.
import asyncio  # noqa: F401
