"""Draws the seconds of each job and tool as bars in SVG. Each job has its own scale."""

from html import escape

WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE = 720, 190, 460, 20


def draw(jobs):
    """`jobs` maps a job to the seconds of each tool, ours first."""
    parts, y = [], 0
    for job, seconds in jobs.items():
        y += 3 * LINE // 2
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(job.replace("`", ""))}</text>')
        for number, (tool, value) in enumerate(seconds.items()):
            y += LINE
            width = BAR_WIDTH * value / max(seconds.values())
            colour = "#999" if number else "#1565c0"
            parts += [f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{escape(tool)}</text>',
                      f'<rect x="{LABEL_WIDTH}" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>',
                      f'<text x="{LABEL_WIDTH + width + 6:.0f}" y="{y}">{value:.3g} s</text>']
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}" '
                      'font-family="sans-serif" font-size="13">',
                      '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
