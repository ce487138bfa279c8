"""check_links.py ROOT: prints each link of the manual that leads nowhere, and each page that none leads to."""
import re
import sys
from pathlib import Path


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


root = Path(sys.argv[1]).resolve()
manual = sorted(root.glob("docs/**/*.md"))
unlinked = set(manual)
for page in sorted(root.glob("*.md")) + manual:
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            print(f"{page.relative_to(root)}: {link} leads nowhere")
        if target != page:
            unlinked.discard(target)
for page in sorted(unlinked):
    print(f"{page.relative_to(root)}: no link leads here")
