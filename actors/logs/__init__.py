"""Carries what users' parts print, log and raise from the actors to the driver."""
