"""The adapters for LangChain (`core`), LangGraph (`graphs`, `persistence`) and LangSmith (`langsmith`).

`tool_changes` logs what a tool's body does to the graph around it.
"""
