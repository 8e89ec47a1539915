"""The nouns that the stages share. Nothing here imports from a stage."""
