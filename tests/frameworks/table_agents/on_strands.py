from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel
from travel import ASK, KEY, URL, answer, hotels, weather


@tool(context=True)
def fare(city: str, tool_context: ToolContext) -> str:
    """The fare to a city."""
    tool_context.agent.state.set("fare", answer(city))
    tool_context.invocation_state["request_state"]["priced"] = city
    return "noted"


model = OpenAIModel(client_args={"base_url": URL, "api_key": KEY}, model_id="small")
agent = Agent(model, tools=[tool(weather), fare, tool(hotels)])
result = agent(ASK)
print(result, result.state["priced"], agent.messages, agent.state.get()["fare"])
# Earlier releases have no id without a session manager.
if hasattr(agent, "session_id"):
    print("conversation", agent.session_id)
