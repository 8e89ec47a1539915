"""What the noxfile's sessions do. Only the noxfile's own dependencies are installed here."""
