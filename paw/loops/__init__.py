"""What keeps a turn going and what stops it: the gates, and the modes that choose among them."""
