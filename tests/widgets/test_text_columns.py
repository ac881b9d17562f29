"""Columns of free text on the screen."""

import netkiln as nk
from reviews import reviews
from widgets.data_driver import columns, open_text, set_column, view
from widgets.screen_driver import text


def test_a_text_column_is_shown_as_one_and_its_role_makes_it_an_input(show):
    bench, screen = show()
    open_text(screen, reviews().to_csv(index=False))
    details = view(screen)
    assert [columns(details)["review"][each] for each in ("kind", "role")] == ["text", "left out"]
    assert "free text. Give it the role of input to use it; Auto does so by itself." in text(details.notes)
    set_column(details, "review", role="input")
    twin = nk.data.table("rows.csv", target="liked", kinds={"review": "text"})
    assert bench.data.preprocessing.to_config() == twin.preprocessing.to_config()
    set_column(details, "shop", kind="text")
    assert "shop: north" in bench.data.preprocessing.input_names


def test_the_first_target_is_no_text_date_or_empty_column_at_the_end_of_the_table(show):
    bench, screen = show()
    rows = reviews()[["liked", "review"]].drop_duplicates("review")
    open_text(screen, rows.assign(written="2024-05-17", remark="").to_csv(index=False))
    assert not text(screen.data.problem)
    assert bench.data.preprocessing.target_names == ["liked"]
