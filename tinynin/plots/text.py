"""Other people's words in a picture: class and file names of any length, in any script."""

import unicodedata
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from tinynin import nn
from tinynin.training import Classifier

# Matplotlib's own fonts have no Chinese, Japanese or Korean, so borrow from the system's.
CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),  # Linux
    *("Microsoft YaHei", "SimHei", "Yu Gothic", "Malgun Gothic"),  # Windows
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Apple SD Gothic Neo"),  # macOS
)


def add_cjk_fonts(figure: Figure) -> None:
    """Let each text with such characters fall back on those fonts that are installed."""
    known = fontManager.get_font_names()
    installed = [name for name in CJK_FONTS if name in known]
    for text in figure.findobj(Text):
        if width(text.get_text()) > len(text.get_text()):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *installed])))


def class_names(model: nn.Module, classes: int, room: int = 13) -> Sequence[str]:
    """The model's own names, shortened to `room` letters, or else the class numbers."""
    names = model.class_names if isinstance(model, Classifier) else map(str, range(classes))
    return [literal(shorten(name, room)) for name in names]


def width(text: str) -> int:
    """The room that `text` takes, in Latin letters. A Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(each) in ("W", "F") else 1 for each in text)


def shorten(text: str, room: int) -> str:
    """Cut from the middle, since names that start alike tend to differ at the end."""
    start, end = text[: len(text) // 2], text[len(text) // 2 :]
    while width(text) > room:
        start, end = (start[:-1], end) if len(start) > len(end) else (start, end[1:])
        text = f"{start}…{end}"
    return text


def literal(text: str) -> str:
    """Keep Matplotlib from reading $ as a formula, or failing on a file name's stray bytes."""
    return text.encode(errors="replace").decode().replace("$", r"\$")
