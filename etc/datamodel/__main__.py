import contextlib
import io
import os
import tempfile
from pathlib import Path

from .descriptions import FILES
from .pages import FOLDER, page
from .samples import write_samples

os.environ["DESI_LOGLEVEL"] = "error"
with tempfile.TemporaryDirectory() as folder:
    with contextlib.redirect_stdout(io.StringIO()):
        samples = write_samples(Path(folder).resolve())
    for name, path in samples.items():
        text = page(FILES[name], path, hidden=str(Path(folder).resolve()))
        (FOLDER / f"{name}.rst").write_text(text)
