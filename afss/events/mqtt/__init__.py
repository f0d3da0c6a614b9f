"""The MQTT destination."""
