"""Hand documents to an engine or to LangChain, and capture what they report."""
