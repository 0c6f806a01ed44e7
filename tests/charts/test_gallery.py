"""The gallery script draws every picture of the manual."""

import runpy
import sys
from pathlib import Path

import altair as alt

ROOT = Path(__file__).parents[2]


def test_the_gallery_draws_every_picture_of_the_manual(tmp_path, monkeypatch):
    saved = []
    # Rendering is most of the script's time, and the tests of each kind already render.
    monkeypatch.setattr(alt.TopLevelMixin, "save", lambda _, path, **__: saved.append(path))
    monkeypatch.setattr(sys, "argv", ["gallery.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "gallery.py"), run_name="__main__")
    assert set(saved) == {
        tmp_path / image.name for image in ROOT.glob("docs/reference/images/*.png")
    }
