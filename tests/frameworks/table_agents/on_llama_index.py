import asyncio

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai_like import OpenAILike
from travel import ASK, KEY, URL, fare, hotels, weather


async def main():
    model = OpenAILike(
        model="small", api_base=URL, api_key=KEY, is_chat_model=True, is_function_calling_model=True
    )
    answer = await FunctionAgent(tools=[weather, fare, hotels], llm=model).run(ASK)
    print(answer, answer.tool_calls)


asyncio.run(main())
