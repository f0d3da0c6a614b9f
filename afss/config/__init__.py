"""The config: its keys, its YAML file, and the cameras that it describes."""
