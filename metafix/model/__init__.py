"""Calling a model: any OpenAI-compatible server, within a budget."""
