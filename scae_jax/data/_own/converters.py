"""The commands that convert the kinds of file that are not read."""

from pathlib import Path

from scae_jax import InputError

_TO_ARRAYS = "python -c \"import {0}, numpy; numpy.savez('data.npz', {1})\""
_CONVERTERS = {
    "zip": "python -m zipfile -e '{}' unpacked",
    "tar tgz gz bz2 xz": "python -m tarfile -e '{}' unpacked",
    "h5 hdf5": _TO_ARRAYS.format("h5py", "**h5py.File('{}')"),
    "pt pth": _TO_ARRAYS.format("torch", "**torch.load('{}')"),
    "xlsx xls ods": "python -c \"import pandas; pandas.read_excel('{}').to_csv('data.csv')\"",
    "parquet": "python -c \"import pandas; pandas.read_parquet('{}').to_csv('data.csv')\"",
    "mp3 flac ogg m4a aiff": "ffmpeg -i '{}' recording.wav",
    "ts": "python -c \"import aeon.datasets as d, numpy; x, y = d.load_from_ts_file('{}'); "
    "numpy.savez('data.npz', x=x.transpose(0, 2, 1), y=y)\"",
}


def refuse_convertible(path: Path) -> None:
    for suffixes, line in _CONVERTERS.items():
        if path.suffix.lower()[1:] in suffixes.split():
            raise InputError(f"{path} must be converted first:\n  {line.format(path)}")
