"""A job for another interpreter is a call, as one for another process is. [varies] [since 3.14]"""

from concurrent.futures import InterpreterPoolExecutor

with InterpreterPoolExecutor(2) as pool:
    print(list(pool.map(eval, ["__import__('time').time()"] * 3)))
