"""What a client keeps in its directory, on a thread that no payment waits for."""
