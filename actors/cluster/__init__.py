"""The driver's side: starts or joins Ray, places the actors and replaces those that fail."""
