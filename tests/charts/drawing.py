"""A chart rendered to SVG, and read back as marks and texts."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import vl_convert

DATA = Path(__file__).parents[2] / "examples" / "data"
LOG = pl.read_csv(DATA / "breast_cancer_cv.csv")
ONE_MODEL = LOG.filter(model="logistic").drop("model")
WINE = pl.read_csv(DATA / "wine_cv.csv")
WINE_SCORES = {name: f"p_{name}" for name in "ABC"}

MARKUP = "</script><b>bold</b>"
ODD_NAME = 'a.b["c"] \\" </script>\\'

_NUMBER = r"-?[\d.]+(?:e-?\d+)?"


class Drawing:
    def __init__(self, chart, theme=None):
        self.spec = chart.to_dict()  # with Altair's validation and its limit on rows
        self._svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(self.spec, theme=theme))

    def _items(self, *classes):
        groups = (g for g in self._svg.iter() if set(classes) <= set(g.get("class", "").split()))
        return [item for group in groups for item in group]

    def texts(self, role="mark"):
        items = self._items("mark-text", f"role-{role}")
        return ["\n".join(item.itertext()) for item in items if item.get("opacity") != "0"]

    def marks(self, kind, role="mark"):
        """Those that can be seen: the targets of tooltips cannot."""
        return [m for m in self._items(f"mark-{kind}", f"role-{role}") if m.get("opacity") != "0"]

    @property
    def titles(self):
        return self.texts("title-text")

    @property
    def subtitle(self):
        return "\n".join(self.texts("title-subtitle"))

    @property
    def legend(self):
        return self.texts("legend-label")

    @property
    def labels(self):
        return self.texts("axis-label")

    @property
    def lines(self):
        """The corners of each line, in pixels from the top left of its panel."""
        paths = (re.findall(_NUMBER, mark.get("d", "")) for mark in self.marks("line"))
        return [np.array(path, dtype=float).reshape(-1, 2) for path in paths if len(path) > 2]

    def places(self, kind, role="mark"):
        found = (re.findall(_NUMBER, mark.get("transform")) for mark in self.marks(kind, role))
        return np.array([numbers[:2] for numbers in found], dtype=float).reshape(-1, 2)

    def rules(self):
        """Each as x, y, x2, y2."""
        reach = [[rule.get("x2"), rule.get("y2")] for rule in self.marks("rule")]
        starts = self.places("rule")
        return np.hstack([starts, starts + np.array(reach, dtype=float)])


def drawn(result, **options):
    return Drawing(result.eval.plot(**options))


def in_units(pixels, side=320):
    """Points of a chart whose axes both run from 0 to 1, within their margin of 6 pixels."""
    scaled = (np.asarray(pixels).reshape(-1, 2) - 6) / (side - 12)
    return np.column_stack([scaled[:, 0], 1 - scaled[:, 1]])


def in_proportion(pixels, values):
    """Whether the pixels are the values on one linear scale."""
    fitted = np.polyval(np.polyfit(values, pixels, 1), values)
    return np.ptp(pixels) > 10 and np.allclose(fitted, pixels, atol=0.01)


def scored(rows, groups=1, prevalence=0.3):
    random = np.random.default_rng(0)
    truth = random.random(rows) < prevalence
    score = 1 / (1 + np.exp(1 - 2 * truth - random.normal(size=rows)))
    return pl.DataFrame({"y_true": truth, "y_score": score, "store": np.arange(rows) % groups})
