from authroute.lab.page import Page, label, legend
from tests.browser import HOSTILE, opened


def test_users_text_stays_text_in_every_block(tmp_path):
    page = Page(HOSTILE[0], HOSTILE[0])
    page.headline(HOSTILE[0], HOSTILE[0], "good")
    page.figures({HOSTILE[0]: HOSTILE[0]})
    page.section(HOSTILE[0], HOSTILE[0])
    page.bullets(HOSTILE)
    page.table(["Name", "Rate"], [(name, "85.0%") for name in HOSTILE])
    with page.plot(HOSTILE[0]) as axes:
        for name in (*HOSTILE, "支付"):
            axes.plot([1, len(name)], label=label(name, 60))
        legend(axes)
    page.write(tmp_path / "page.html")

    with opened(tmp_path / "page.html") as shown:
        assert shown.title() == HOSTILE[0]
        assert shown.locator("td:first-child").all_inner_texts() == list(HOSTILE)
        assert shown.locator("td.number").count() == len(HOSTILE)
        drawn = {text.strip() for text in shown.locator("svg text").all_text_contents()}
        assert drawn >= {*HOSTILE, "支付"}
