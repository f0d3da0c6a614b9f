"""Finds a Hugging Face detector's files, by name or in a folder. It imports no torch."""

import json
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from afss.engine.errors import ModelError, describe
from afss.engine.system import privacy

CONFIG = "config.json"
_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.pt)(?<!\.onnx)(?<!\.xml)", re.ASCII | re.IGNORECASE)
# Some environments set decades to mean no timeout, which overflows in the hub's HTTP library.
_LONGEST_TIMEOUT_SECONDS = 86_400
_INDEX = "model.safetensors.index.json"
# Neither code nor pickles are ever fetched.
_PATTERNS = (CONFIG, "*processor_config.json", _INDEX, "model*.safetensors")


def is_hub_name(name: str, folder: Path) -> bool:
    """Whether it reads as `owner/model`. A mistyped path into a folder is not sent to the hub."""
    return bool(_NAME.fullmatch(name)) and not (folder / name).parent.exists()


def files_of(folder: Path) -> list[Path]:
    """All that the conversion reads."""
    return sorted(path for pattern in _PATTERNS for path in folder.glob(pattern))


def checked(folder: Path, name: str) -> Path:
    """The folder, if it holds a detector that can be loaded safely."""
    _require_detector(folder / CONFIG, name)
    _require_extra(name)
    if lack := _lack(folder):
        raise ModelError(f"{name} has no {lack}")
    return folder


def downloaded(name: str, progress: Callable[[str, float], None]) -> Path:
    """The model's folder in the hub's own cache. Once it is whole, the hub is not asked again."""
    _require_extra(name)
    privacy.silence_libraries()
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        cached = hub.try_to_load_from_cache(name, CONFIG)
        if isinstance(cached, str) and not _lack(Path(cached).parent):
            return checked(Path(cached).parent, name)
        progress(f"Downloading {name}", 0.0)
        hub.logging.set_verbosity_error()
        limits = hub.constants
        limits.HF_HUB_ETAG_TIMEOUT = min(limits.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT_SECONDS)
        # A download retries for half a minute. This fails at once where there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, CONFIG), timeout=limits.HF_HUB_ETAG_TIMEOUT)
        with hub.utils.disable_progress_bars():
            # The config comes first, so that gigabytes of some other kind of model do not.
            _require_detector(Path(hub.hf_hub_download(name, CONFIG)), name)
            folder = Path(hub.snapshot_download(name, allow_patterns=list(_PATTERNS)))
    except ModelError:
        raise
    except errors.RemoteEntryNotFoundError:
        raise ModelError(f"{name} is not a Transformers model: it has no {CONFIG}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise ModelError(
            f"the model {name} is neither a folder nor open to you on Hugging Face; "
            "check the name, or set HF_TOKEN if it is private or gated"
        ) from None
    except Exception as error:
        # The hub passes on the errors of whichever HTTP library it uses.
        raise ModelError(
            f"cannot download {name} from Hugging Face ({describe(error)[:160]}); "
            "check the name and the network, or pass a saved folder with --model PATH"
        ) from None
    return checked(folder, name)


def _require_extra(name: str) -> None:
    if not all(map(find_spec, ("transformers", "timm", "huggingface_hub"))):
        raise ModelError(
            f"{name} is taken for a Hugging Face model, which needs the `hf` extra: "
            "run pip install '.[hf]' in the folder of AFSS"
        )


def _require_detector(config: Path, name: str) -> None:
    try:
        kinds = [str(kind) for kind in json.loads(config.read_bytes()).get("architectures") or ()]
    except (ValueError, AttributeError, TypeError):
        raise ModelError(f"the {CONFIG} of {name} is damaged") from None
    if not any(kind.endswith("ForObjectDetection") for kind in kinds):
        kind = f"a {kinds[0]}" if kinds else "of no stated architecture"
        raise ModelError(f"{name} is {kind}; AFSS needs an object detection model")


def _lack(folder: Path) -> str | None:
    """What the folder still needs, as after a download that was cut short."""
    weights = {"model.safetensors"}
    if (folder / _INDEX).exists():
        try:
            weights = set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())
        except (ValueError, LookupError, AttributeError, TypeError):
            return f"readable {_INDEX}"
    if absent := weights - {path.name for path in folder.glob("model*.safetensors")}:
        return f"{min(absent)}; pickled weights are not loaded, so save it with save_pretrained"
    if not any(folder.glob("*processor_config.json")):
        return "preprocessor_config.json; save its image processor there too"
    return None
