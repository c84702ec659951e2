from smolagents import OpenAIServerModel, ToolCallingAgent, tool
from travel import ASK, KEY, URL, fare, weather

model = OpenAIServerModel("small", api_base=URL, api_key=KEY)
agent = ToolCallingAgent([tool(weather), tool(fare)], model, max_steps=1)
# The mock calls every tool that it is offered, and this one may not be called beside others.
del agent.tools["final_answer"]
print(agent.run(ASK), [(step.timing, step.observations) for step in agent.memory.steps[1:]])
