"""Fetches a backbone's files from the Hugging Face hub."""

from pathlib import Path

from scae_jax import InputError

WEIGHTS = "model.safetensors"
_LOG_IN = "give a valid token with `hf auth login` or in HF_TOKEN"
_UNKNOWN = f"it shows no such model. Check the spelling. If the model is private, {_LOG_IN}."


def downloaded(name: str) -> Path:
    """Of "owner/model" or "owner/model@revision". The folder's name is the commit's hash."""
    from huggingface_hub import constants, errors, snapshot_download

    model, _, revision = name.partition("@")
    wanted = ["*config.json", WEIGHTS]
    try:
        return Path(snapshot_download(model, revision=revision or None, allow_patterns=wanted))
    except errors.GatedRepoError:
        page = f"{constants.ENDPOINT}/{model}"
        problem = f"is gated. Accept its terms at {page}, and {_LOG_IN}."
    except errors.RevisionNotFoundError:
        problem = f"names a revision that {model} lacks. After the @ give a branch, tag or commit."
    except Exception as error:  # Others of the hub, of its client and of the disk.
        status = getattr(getattr(error, "response", None), "status_code", None)
        is_unknown = isinstance(error, errors.RepositoryNotFoundError) or status == 401
        reason = _UNKNOWN if is_unknown else " ".join(str(error).split())
        problem = f"is no folder, and the Hugging Face hub gave none: {reason}"
    raise InputError(f"model.backbone={name} {problem}")
