"""Recovery against time, beside the peers."""
