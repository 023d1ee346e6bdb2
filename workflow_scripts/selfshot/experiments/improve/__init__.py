"""Race recipes on training problems, and test the winner once."""
