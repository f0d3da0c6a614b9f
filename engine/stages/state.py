"""A camera's state travels as bytes, so that only the stage that owns it pays to open it."""

import pickle

import cloudpickle


def packed(state: object) -> bytes:
    """For use inside a stage. Only a class from a user's script needs the slower pickler."""
    try:
        return pickle.dumps(state, protocol=5)
    except (pickle.PicklingError, AttributeError):
        return bytes(cloudpickle.dumps(state))
