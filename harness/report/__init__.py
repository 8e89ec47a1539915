"""Show a judged summary: in files, on the terminal and on a pull request."""
