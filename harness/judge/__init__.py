"""From stored evidence to statuses, verdicts, a diff and a diagnosis."""
