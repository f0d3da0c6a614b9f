"""Finds, downloads and prepares models, each once."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Sequence
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from afss.engine.detectors import hub
from afss.engine.detectors.model import Model, class_indices
from afss.engine.detectors.network import Network, fingerprint
from afss.engine.errors import ModelError, describe
from afss.engine.interfaces import Detector
from afss.engine.system.files import flush_to_disk, write_atomically
from afss.engine.system.privacy import cache_folder

Progress = Callable[[str, float], None]
"""Hears the current step and the share that is done."""

ULTRALYTICS_RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
_OFFICIAL_NAME = re.compile(r"((?:yolo|rtdetr)[a-z0-9-]+)(?:\.pt)?")
# Ultralytics takes these for its own retrained versions, whose names end in "u".
_RETRAINED_NAME = re.compile(r"yolov5[nsmlx]6?|yolov3(?:-tiny|-spp)?")
_SUFFIXES = (".pt", ".onnx", ".xml")
# Raise this when preparation changes, so that cached models are made again.
_RECIPE = "3"


def no_progress(step: str, done: float) -> None:
    pass


def prepare_model(
    name: str,
    precision: str = "auto",
    input_size: int | None = None,
    wanted_classes: Sequence[str] = (),
    progress: Progress = no_progress,
) -> Model:
    """The model of this name or path. An unknown class stops a preparation early."""
    try:
        path = locate(name, progress)
        key = fingerprint(f"{_RECIPE} {precision}".encode(), *map(Path.read_bytes, _files(path)))
        folder = cache_folder() / "prepared" / key
        if not folder.exists():
            _prepare(path, folder, precision, wanted_classes, progress)
        try:
            network = Network.read(folder)
        except (OSError, ValueError, TypeError):
            shutil.rmtree(folder)
            _prepare(path, folder, precision, wanted_classes, progress)
            network = Network.read(folder)
    except OSError as error:
        raise ModelError(f"cannot prepare the model: {error}") from None
    facts = network.facts
    sizes = facts.sizes(len(network.weights), input_size)
    precision = f"{facts.precision.upper()}, as {facts.reason}"
    load = partial(_load, network)
    title = name if hub.is_hub_name(name, Path()) else path.name
    return Model(title, tuple(facts.classes), sizes, precision, load, network, facts.gflops)


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return hub.files_of(path)
    if path.suffix.lower() != ".xml":
        return [path]
    return [path, path.with_suffix(".bin"), *path.parent.glob("metadata.yaml")]


def _load(network: Network) -> Detector:
    from afss.engine.detectors.yolo import YoloDetector

    return YoloDetector(network, cache_folder() / "compiled")


def is_official_name(name: str) -> bool:
    return bool(_OFFICIAL_NAME.fullmatch(name.lower()))


def is_download(name: str, folder: Path) -> bool:
    """Whether it names a model to fetch, and no file or folder as seen from `folder`."""
    if is_official_name(name):
        return not (folder / name).is_file()
    return hub.is_hub_name(name, folder)


def locate(name: str, progress: Progress = no_progress) -> Path:
    """The model's file or Hugging Face folder, downloaded if it is given by name."""
    path = Path(name).expanduser().absolute()
    if path.is_dir() and len(graphs := list(path.glob("*.xml"))) == 1:
        return graphs[0]
    if (path / hub.CONFIG).is_file():
        return hub.checked(path, name)
    if path.is_file() and path.suffix.lower() in _SUFFIXES:
        return path
    if official := _OFFICIAL_NAME.fullmatch(name.lower()):
        ending = "u.pt" if _RETRAINED_NAME.fullmatch(official[1]) else ".pt"
        return _downloaded(official[1] + ending, progress)
    if hub.is_hub_name(name, Path()):
        return hub.downloaded(name, progress)
    if path.exists():
        raise ModelError(
            f"{name} is not a model: give a .pt or .onnx file, or an OpenVINO or "
            "Hugging Face folder"
        )
    raise ModelError(f"the model {name} does not exist; give a file, or a name such as yolov8n")


def _downloaded(file_name: str, progress: Progress) -> Path:
    path = cache_folder() / "downloads" / file_name
    if path.exists():
        return path
    url = f"{os.environ.get('AFSS_MODEL_MIRROR', ULTRALYTICS_RELEASE)}/{file_name}"
    if "@" in urlsplit(url).netloc:
        raise ModelError("AFSS_MODEL_MIRROR cannot hold a login")
    data = bytearray()
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            length = int(response.headers.get("Content-Length", 0))
            while chunk := response.read(1 << 18):
                data += chunk
                progress(f"Downloading {file_name}", len(data) / max(length, len(data)))
        # A proxy's login page or half a file must not stay in the cache.
        if len(data) < length or not data.startswith(b"PK"):
            raise HTTPException("the reply is not a whole checkpoint")
    except (OSError, HTTPException, ValueError) as error:
        raise ModelError(
            f"cannot download {file_name} ({describe(error)}); check the name, or fetch it from "
            f"{ULTRALYTICS_RELEASE}/{file_name} and give its path as --model, or as `model` "
            "in the config"
        ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, bytes(data))
    return path


def _prepare(
    path: Path, folder: Path, precision: str, wanted_classes: Sequence[str], progress: Progress
) -> None:
    """Build beside the folder and rename, so that it is either whole or absent."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    progress("Preparing the model", 0.0)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return
        # A builder whose parent was killed may still be writing, so each has its own folder.
        for stale in folder.parent.glob(f"{folder.name}.partial-*"):
            shutil.rmtree(stale, ignore_errors=True)
        unfinished = folder.with_suffix(f".partial-{os.getpid()}")
        unfinished.mkdir()
        try:
            _run_builder([str(path), str(unfinished), precision], wanted_classes, progress)
            for written in unfinished.iterdir():
                flush_to_disk(written)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)


def _run_builder(arguments: list[str], wanted_classes: Sequence[str], progress: Progress) -> None:
    # -P keeps the user's own modules in the working directory from shadowing the libraries.
    command = [sys.executable, "-P", "-m", "afss.engine.detectors.build", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as builder:
        try:
            for message in map(json.loads, builder.stdout or ()):
                if "error" in message:
                    raise ModelError(message["error"])
                if "classes" in message:
                    class_indices(wanted_classes, message["classes"])
                else:
                    progress(message["step"], message["done"])
        except BaseException:
            builder.kill()
            raise
    if builder.returncode:
        raise ModelError(f"preparing {arguments[0]} crashed with status {builder.returncode}")
