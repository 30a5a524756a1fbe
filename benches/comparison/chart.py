"""Draws the shares of the loop as an SVG bar chart, one panel for each workload."""

from html import escape

from .engines import NAMES
from .process import Failure, Json
from .tables import share

# The chart has no background, so each colour has to read on white and on near-black.
INK, OURS, OTHERS = "#737b85", "#2f81f7", "#8c959f"
COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_SPAN = 3, 292, 76, 150
MARGIN, HEADING, PANEL_HEADING, ROW = 12, 34, 26, 20


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(content)}</text>'


def svg(title: str, size: tuple[int, int], parts: list[str]) -> str:
    width, height = size
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    heading = [
        f"<title>{escape(title)}</title>",
        text(MARGIN, MARGIN + 14, title, 'font-size="15"'),
    ]
    return "\n".join([start, *heading, *parts, "</svg>", ""])


def panel(title: str, rows: list[Json], loop_length: float) -> list[str]:
    parts = [text(0, 14, title, 'font-weight="bold" font-size="14"')]
    for index, row in enumerate(rows):
        top, value = PANEL_HEADING + index * ROW, row["share_of_loop"]
        length = (value or 0) * loop_length
        is_ours = row["engine"] == "highwater"
        style = f'fill="{OURS}" font-weight="bold"' if is_ours else ""
        bar = f'x="{LABEL_WIDTH}" y="{top}" height="14"'
        parts += [
            text(LABEL_WIDTH - 6, top + 11, NAMES[row["engine"]], f'text-anchor="end" {style}'),
            f'<rect {bar} width="{loop_length:.1f}" fill="{OTHERS}" opacity="0.18"/>',
            f'<rect {bar} width="{length:.1f}" fill="{OURS if is_ours else OTHERS}"/>',
            text(LABEL_WIDTH + BAR_SPAN + 6, top + 11, share(value), style),
        ]
    return parts


def draw(figures: Json) -> str:
    """Draws the first worker count of a throughput comparison."""
    if figures.get("latency"):
        raise Failure("--chart draws throughput, and these figures are of latency")
    workers = figures["rows"][0]["workers"]
    panels: dict[str, list[Json]] = {}
    for row in figures["rows"] + figures["geometric_means"]:
        if row["workers"] == workers and row["engine"] != "loop":
            panels.setdefault(row.get("workload", "geometric mean"), []).append(row)
    if not panels:
        raise Failure("--chart needs an engine besides the loop")
    largest = max(1, *(row["share_of_loop"] or 0 for rows in panels.values() for row in rows))
    panel_height = PANEL_HEADING + ROW * len(panels["geometric mean"]) + MARGIN
    width = 2 * MARGIN + COLUMNS * PANEL_WIDTH
    height = MARGIN + HEADING + -(-len(panels) // COLUMNS) * panel_height
    title = f"Speed at {workers} worker{'s' * (workers != 1)}, as a share of a hand-written loop's"
    parts = []
    for index, (name, rows) in enumerate(panels.items()):
        line, column = divmod(index, COLUMNS)
        x, y = MARGIN + column * PANEL_WIDTH, MARGIN + HEADING + line * panel_height
        parts += [f'<g transform="translate({x} {y})">', *panel(name, rows, BAR_SPAN / largest)]
        parts.append("</g>")
    return svg(f"{title} (the pale bar)", (width, height), parts)
