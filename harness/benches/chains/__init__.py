"""The LangChain side of the benches. These run in a child process, and return metrics."""
