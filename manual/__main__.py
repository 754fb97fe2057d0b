from manual.pages import PAGES, renewed

for page in PAGES:
    if (text := renewed(page)) != page.read_text(encoding="utf-8"):
        page.write_text(text, encoding="utf-8")
        print(f"Renewed {page.name}")
