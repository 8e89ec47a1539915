"""From a matrix file and selectors to cells and their trials."""
