"""The contests with the peers as an SVG bar chart."""

from html import escape

from .peers import Contest
from .table import figure

WIDTH, TOP, ROW = 840, 68, 52
BARS_LEFT, LONGEST_BAR = 280, 290
# The chart has its own background, so it reads the same whatever the colour of the page.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #fff; stroke: #d1d9e0 } .strong { font-weight: 600 } .faint { fill: #59636e; font-size: 12px }
.ours { fill: #0969da } .theirs { fill: #9aa4af }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .page { fill: #0d1117; stroke: #3d444d } .faint { fill: #9198a1 }
  .ours { fill: #4493f8 } .theirs { fill: #656c76 }
}"""
TITLE = "CPU time a request, gateway and Redis together"


def text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


def pair(top: int, contest: Contest) -> list[str]:
    parts = [
        text(20, top + 13, contest.name, "strong"),
        text(20, top + 30, contest.workload.about, "faint"),
        text(WIDTH - 20, top + 22, f"{contest.ratio:.2f}×", "strong", "end"),
    ]
    bars = [
        (top, "ours", "metergate", contest.ours.cpu),
        (top + 18, "theirs", contest.workload.peer, contest.theirs.cpu),
    ]
    for y, style, who, cpu in bars:
        length = LONGEST_BAR * cpu / max(contest.ours.cpu, contest.theirs.cpu)
        parts.append(f'<rect x="{BARS_LEFT}" y="{y + 1}" width="{length:.1f}" height="15" rx="2" class="{style}"/>')
        parts.append(text(BARS_LEFT + length + 8, y + 13, f"{figure(cpu)} µs, {who}", "faint"))
    return parts


def draw(contests: list[Contest]) -> str:
    height = TOP + ROW * len(contests)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{TITLE}</title><style>{STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6" class="page"/>',
        text(20, 28, TITLE, "strong"),
        text(20, 46, "Shorter is better. Each pair has its own scale.", "faint"),
        text(WIDTH - 20, 46, "peer ÷ metergate", "faint", "end"),
    ]
    for place, contest in enumerate(contests):
        parts += pair(TOP + ROW * place, contest)
    return "\n".join([*parts, "</svg>\n"])
