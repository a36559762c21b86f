import base64
import html.parser

import numpy as np
import pandas as pd
import pytest

import jaxrum
from jaxrum import RUM, JaxrumError
from jaxrum.report import Plot, Report, Section, Table, curves, of_study
from jaxrum.report.formatting import as_text
from jaxrum.study import Study

HOSTILE = '<script>alert(1)</script> & "$\\frac{$" _x 项'
GRID = {"utilities": "b1", "k": 4, "epsilon": 0.2, "delta": 0.1}


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def points():
    return pd.DataFrame(
        {
            "budget": [1000, 10, 100, 10],
            "noise": ["a", "a", "a", HOSTILE],
            "success_rate": [0.9, 0.2, 0.5, 0.3],
            "success_interval": [(0.8, 0.95), (0.1, 0.4), (0.45, 0.6), (0.25, 0.5)],
            "exact": [False, True, True, True],
        }
    )


def bars(axes):
    segments = (segment for bar in axes.collections for segment in bar.get_segments())
    return [(start[0], start[1], end[1]) for start, end in segments]


def test_curves_draw_the_intervals_and_mark_approximations(points):
    figure = curves(points, "budget", series="noise")
    (axes,) = figure.axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "linear")
    assert axes.lines[0].get_xydata().tolist() == [[10, 0.2], [100, 0.5], [1000, 0.9]]
    expected = [(10, 0.1, 0.4), (100, 0.45, 0.6), (1000, 0.8, 0.95), (10, 0.25, 0.5)]
    np.testing.assert_allclose(bars(axes), expected)
    (hollow,) = (line for line in axes.lines if line.get_markerfacecolor() == "white")
    assert hollow.get_xydata().tolist() == [[1000, 0.9]]
    assert "approximate" in figure.legends[0].get_texts()[-1].get_text()


def test_a_series_keeps_its_colour_in_a_panel_that_lacks_the_first(points):
    figure = curves(points.assign(panel=[1, 1, 1, 2]), "budget", series="noise", panels="panel")
    keys = [handle.get_color() for handle in figure.legends[0].legend_handles]
    assert [axes.lines[0].get_color() for axes in figure.axes] == keys[:2]
    assert keys[0] != keys[1]


def test_a_mean_gets_its_normal_interval():
    rows = pd.DataFrame({"n": [2, 4], "mean_rounds": [10, 1000], "mean_rounds_se": [1, np.nan]})
    (axes,) = curves(rows, "n", "mean_rounds").axes
    np.testing.assert_allclose(bars(axes), [(2, 10 - 1.959964, 10 + 1.959964)])
    assert axes.get_yscale() == "log"


def test_mistakes_are_named(points, tmp_path):
    with pytest.raises(JaxrumError, match="did you mean 'budget'"):
        curves(points, "budgte")
    with pytest.raises(JaxrumError, match="no rows"):
        curves(points[:0], "budget")
    figure = curves(points, "budget")
    with pytest.raises(JaxrumError, match="plot's name"):
        Plot("../up", figure)
    with pytest.raises(JaxrumError, match="same name"):
        Report("", [Section("", [Plot("a", figure), Plot("a", figure)])]).write(tmp_path)


def test_the_page_stands_alone_and_a_users_text_stays_text(points, tmp_path):
    figure = curves(points, "noise", series="noise", panels="noise", x_label=HOSTILE)
    table = Table("t", points.rename(columns={"budget": HOSTILE}), HOSTILE)
    blocks = [HOSTILE, table, Plot("one", figure, HOSTILE)]
    page = Page(Report(HOSTILE, [Section(HOSTILE, blocks)]).write(tmp_path))
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert sum(HOSTILE in text for text in page.texts) == 9
    (source,) = (attributes["src"] for _, attributes in page.tags if "src" in attributes)
    # The figure's font has no Chinese, so its text is left to the browser's.
    embedded = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode()
    assert "项</text>" in embedded and "<script" not in embedded
    assert (tmp_path / "figures/one.png").read_bytes().startswith(b"\x89PNG")
    pdf = (tmp_path / "figures/one.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.9999999, "0.9999999"),
        (0.123456, "0.1235"),
        (1.0, "1"),
        (2134882.0, "2,134,882"),
        (10**15, "1,000,000,000,000,000"),
        (np.array([0.25, 1.0]), "0.25 to 1"),
        (np.nan, "–"),
        (None, "–"),
        (np.inf, "∞"),
        (np.True_, "yes"),
        ("0.5,1", "0.5,1"),
    ],
)
def test_values_as_text(value, text):
    assert as_text(value) == text


def test_the_command_redraws_without_simulating(cli, monkeypatch, tmp_path):
    Study(GRID | {"budget": [10, 1000], "label": HOSTILE}, title=HOSTILE, runs=100).run(tmp_path)
    monkeypatch.delattr("jaxrum.simulation.experiment.Experiment.run")
    done = cli("report", tmp_path)
    assert done.returncode == 0
    first = (tmp_path / "report.html").read_bytes()
    assert HOSTILE in Page(tmp_path / "report.html").texts
    assert cli("report", tmp_path, "--json").returncode == 0
    assert (tmp_path / "report.html").read_bytes() == first

    (tmp_path / "summary.parquet").write_bytes(b"PAR1")
    assert "missing or damaged" in cli("report", tmp_path).stderr
    assert "no study in" in cli("report", tmp_path / "figures").stderr


@pytest.mark.parametrize(
    ("grid", "figures", "panels"),
    [
        ({"budget": 100}, 2, 1),
        ({"budget": [10, 100], "seed": list(range(3))}, 1, 1),
        ({"budget": [10, 20, 30], "delta": [0.1, 0.2], "utilities": ["b1", "geo(n=8)"]}, 1, 2),
        ({"algorithm": ["seq-pb(budget=10)", "seq-pb(budget=20)"]}, 1, 1),
        ({"budget": [10, 100, None], "c": 0.1}, 3, 1),
        ({"budget": list(range(10, 20)), "seed": list(range(9))}, 1, 9),
    ],
)
def test_every_cell_of_a_study_is_drawn(grid, figures, panels, tmp_path):
    summary = Study(GRID | grid, runs=20).run(tmp_path)
    blocks = of_study(tmp_path).sections[0].blocks
    plots = [block for block in blocks if isinstance(block, Plot)]
    assert (len(plots), len(plots[0].figure.axes)) == (figures, panels)
    drawn = [
        bar[1:]
        for plot in plots
        if plot.name.startswith("success")
        for axes in plot.figure.axes
        for bar in bars(axes)
    ]
    np.testing.assert_allclose(
        np.sort(drawn, axis=0), np.sort(summary["success_interval"].tolist(), axis=0), atol=1e-12
    )


TWO_MODELS = [RUM([0.8] + [0.6] * 7), RUM([0.9] + [0.1] * 7)]
OWN_EPSILONS = [{"utilities": "b1", "epsilon": 0.2}, {"utilities": "geo(n=8)", "epsilon": 0.1}]
OWN_BUDGETS = [
    {"utilities": "b1", "budget": [10, 20]},
    {"utilities": "geo(n=8)", "budget": [30, 40]},
]


@pytest.mark.parametrize(
    ("grid", "joined"),
    [
        ({"cases": OWN_EPSILONS, "budget": 10}, []),
        ({"cases": OWN_BUDGETS, "epsilon": 0.2}, [[10, 20], [30, 40]]),
        ({"model": TWO_MODELS, "epsilon": 0.2, "budget": [10, 20]}, [[10, 20], [10, 20]]),
    ],
)
def test_no_line_joins_two_instances(grid, joined, tmp_path):
    Study({"k": 4, "delta": 0.1} | grid, runs=20).run(tmp_path)
    (axes,) = of_study(tmp_path).sections[0].blocks[1].figure.axes
    lines = [line for line in axes.lines if line.get_linestyle() != "None"]
    assert [list(line.get_xdata()) for line in lines] == joined


def test_a_replaced_page_takes_its_figures_and_no_others(points, tmp_path):
    def write(name):
        Report("", [Section("", [Plot(name, curves(points, "budget"))])]).write(tmp_path)

    write("old")
    (tmp_path / "figures/mine.pdf").touch()
    write("new")
    assert {f.name for f in (tmp_path / "figures").iterdir()} == {"mine.pdf", "new.pdf", "new.png"}


def test_zero_errors_are_upper_limits_and_utilities_are_not_tick_labels():
    rows = pd.DataFrame(
        {"utilities": ["0.8,0.6,0.6,0.6", "0.9,0.1,0.1,0.1"], "error_rate": [0.1, 0]}
    )
    rows["error_interval"] = [(0.05, 0.2), (0, 0.004)]
    (axes,) = curves(rows, "utilities", "error_rate", log_y=True).axes
    arrows = [line for line in axes.get_lines() if "downarrow" in str(line.get_marker())]
    assert [list(line.get_ydata()) for line in arrows] == [[0.004]]
    assert not any("0.8" in label.get_text() for label in axes.get_xticklabels())


def test_control_characters_never_reach_the_terminal(cli, tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(
        'title = "\\u001b[2J"\nruns = 5\n[grid]\nlabel = ["a\\u001b]0;x\\u0007", "b"]\n'
        'utilities = "b1"\nk = 4\nepsilon = 0.2\ndelta = 0.1\n'
    )
    done = cli("study", study, "--out", tmp_path / "out")
    model = jaxrum.RUM([1, 0], items=["\x1b[31m", "\x07"])
    printed = (
        done.stdout + done.stderr + str(jaxrum.simulate(0, jaxrum.SeqPB(2, 0.2, 0.1), model, 5))
    )
    assert done.returncode == 0 and not {"\x1b", "\x07"} & set(printed)


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        ([-124.331, -124.268], "-124.33 to -124.27"),
        ([-1124.331, -1124.268], "-1,124.33 to -1,124.27"),
        ([0.41791, 0.48042], "0.4179 to 0.4804"),
        ([2.0, float("inf")], "2 to ∞"),
    ],
)
def test_the_ends_of_an_interval_never_read_alike(interval, text):
    assert as_text(interval) == text
