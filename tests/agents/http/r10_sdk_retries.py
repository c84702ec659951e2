"""R10: the SDK retries after a 429, with jitter. [erratic]"""

import openai

reply = openai.OpenAI().chat.completions.with_raw_response.create(
    model="flaky", messages=[{"role": "user", "content": "hi"}]
)
assert reply.retries_taken == 2
print(reply.parse().choices[0].message.content)
