"""How capture calls the other actors of its node, and notices one that hangs or dies."""
