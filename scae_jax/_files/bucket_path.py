"""A path in Cloud Storage, which is always reached through gcsfs."""

import fsspec.config
from etils.epath import backend, gpath

# It would otherwise never see what another machine writes after the first look.
fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)


class BucketPath(gpath.PosixGPath):
    """epath would take TensorFlow wherever that is installed, with other credentials and errors."""

    @property
    def _backend(self) -> backend.Backend:
        return backend.fsspec_backend
