from crewai import LLM, Agent, Crew, Task
from crewai.tools import BaseTool, tool
from travel import ASK, KEY, URL, fare, weather


class Fare(BaseTool):
    name: str = "fare"
    description: str = "The fare to a city."

    def _run(self, city: str) -> str:
        return fare(city)


model = LLM(model="openai/gpt-4o-mini", base_url=URL, api_key=KEY)
agent = Agent(
    role="planner", goal="Plan trips", backstory="Travels", llm=model, tools=[tool(weather), Fare()]
)
task = Task(description=ASK, expected_output="A sentence", agent=agent)
print(Crew(agents=[agent], tasks=[task]).kickoff(), task.id, task.end_time, task.output.messages)
