"""What to change: candidates, the search among them, and their risk."""
