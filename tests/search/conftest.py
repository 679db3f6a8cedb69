import pytest

from mdrtool.methods.search import null, scan, screens

pytest.register_assert_rewrite("studies")

_SCREENED = [(scan, "_UNSCREENED", 0)]
_IN_PIECES = [
    *_SCREENED,
    (screens, "_NOMINEES_PER_ROUND", 1),
    (scan, "_MAX_HEADS", 3),
    (null, "_TAILS", 5),
]


@pytest.fixture
def engine(request, monkeypatch):
    """Send small studies down the paths of large ones. The only use of the engine's insides.

    "whole" turns the screens on, and "pieces" also cuts the work into many units and rounds.
    """
    paths = {"default": [], "whole": _SCREENED, "pieces": _IN_PIECES}
    for patch in paths[getattr(request, "param", "pieces")]:
        monkeypatch.setattr(*patch)


@pytest.fixture
def data():
    """f0 and f5 interact."""
    from studies import draw

    return draw(1, 60, 90, 6, missing=0.03, effect=0.6)


@pytest.fixture
def csv(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return data.write()
