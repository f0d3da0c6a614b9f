"""Events and counts: storing them, delivering them and exporting them."""
