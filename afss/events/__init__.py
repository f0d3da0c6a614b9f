"""Events, and their delivery to an MQTT broker or a webhook."""
