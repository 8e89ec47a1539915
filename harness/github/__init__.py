"""GitHub: its REST API, the one comment on a pull request, and what the workflows decide."""
