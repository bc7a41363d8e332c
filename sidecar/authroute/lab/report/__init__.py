"""What live routing earned, from the journals of one pod or many."""
