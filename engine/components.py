"""Builds the replaceable parts from their names, import paths and options."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Mapping
from typing import Any

import cloudpickle
from pydantic import TypeAdapter, ValidationError

from afss.engine import interfaces
from afss.engine.errors import UsageError, describe
from afss.engine.wording import main_problem, message_of, suggestion

BUILT_IN = {
    "estimator": {
        "change": "afss.engine.estimators.change:ChangeEstimator",
        "difference": "afss.engine.paper.estimators:DifferenceEstimator",
        "farneback": "afss.engine.paper.estimators:FlowEstimator",
        "cnn": "afss.engine.paper.cnn:CnnEstimator",
    },
    "policy": {
        "need": "afss.engine.policies.need:NeedPolicy",
        "reward": "afss.engine.policies.reward:RewardPolicy",
        "fixed": "afss.engine.policies.fixed:FixedRatePolicy",
        "uniform": "afss.engine.paper.thresholds:UniformPolicy",
        "threshold": "afss.engine.paper.thresholds:ThresholdPolicy",
        "mlp": "afss.engine.paper.mlp:MlpPolicy",
    },
    "detector": {},
    "warper": {
        "flow": "afss.engine.warpers.flow:FlowWarper",
        "phase": "afss.engine.paper.feature_warp:PhaseWarper",
        "dense": "afss.engine.paper.feature_warp:DenseWarper",
        "none": "afss.engine.warpers.still:NoWarper",
    },
    "tracker": {"bytetrack": "afss.engine.tracking.options:built_in_tracker"},
}


def build(role: str, choice: Any) -> Any:
    """`choice` is a name, a `module:Class`, a mapping of `type` and options, or the part itself."""
    if isinstance(choice, str | type):
        choice = {"type": choice}
    part = choice
    if isinstance(choice, Mapping):
        options = dict(choice)
        factory = _factory(role, options.pop("type", None))
        try:
            part = factory(**_checked_options(role, factory, options))
        except (TypeError, ValueError, OSError) as error:
            raise UsageError(f"{role}: {error}") from None
    interface = getattr(interfaces, role.title())
    if not isinstance(part, interface):
        raise UsageError(f"{role}: {type(part).__name__} does not implement afss.{role.title()}")
    try:
        cloudpickle.dumps(part)
    except Exception as error:
        raise UsageError(f"{role}: it must be picklable ({describe(error)})") from None
    return part


def _factory(role: str, name: object) -> Any:
    if callable(name):
        return name
    if not isinstance(name, str):
        raise UsageError(f"{role}.type: it is missing")
    path = BUILT_IN[role].get(name.lower(), name)
    if ":" not in path:
        hint = suggestion(name, [*BUILT_IN[role], "module:Class"])
        raise UsageError(f"{role}: {name!r} is unknown; {hint}")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise UsageError(f"{role}: cannot import {name} ({describe(error)})") from None


def _checked_options(role: str, factory: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Options as the factory's annotations want them, since `${ENV}` values are all text."""
    parameters = inspect.signature(factory).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key, value in options.items():
        if key not in parameters:
            if not takes_any:
                raise UsageError(
                    f"{role}.{key}: unknown key; {suggestion(key, ['type', *parameters])}"
                )
        elif parameters[key].annotation in (int, float, bool, str, float | None, int | None):
            try:
                options[key] = TypeAdapter(parameters[key].annotation).validate_python(value)
            except ValidationError as error:
                raise UsageError(
                    f"{role}.{key}: {message_of(main_problem(error.errors()))}"
                ) from None
    return options
