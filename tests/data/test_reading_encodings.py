"""Small tables in each encoding that is guessed, where a few letters among numbers are all the evidence."""

import numpy as np
import pytest

from netkiln.data import read_table
from netkiln.errors import DataError, NetkilnWarning


def table_of(names):
    return "name,level\r\n" + "".join(f"{name},{number}.5\r\n" for number, name in enumerate(names * 4))


@pytest.mark.parametrize("name", ["T (°C)", "size µm", "cost £", "São Paulo", "naïve", "it\u2019s", "Größe"])
def test_one_western_sign_is_read_without_a_warning(write, name, recwarn):
    assert read_table(write(table_of([name, "plain"]), encoding="cp1252"))["name"][0] == name
    assert not recwarn


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Москва", "Новосибирск", "Нижний Новгород"]),
        ("cp932", ["東京の天気", "さいたま市", "コンピュータ"]),
        ("cp949", ["서울특별시", "부산광역시", "오늘의 날씨"]),
        ("gb18030", ["北京的天气", "上海市", "中华人民共和国"]),
        ("big5", ["臺北的天氣", "高雄市", "中華民國"]),
    ],
)
def test_another_script_is_read_and_the_guess_is_told(write, encoding, names):
    with pytest.warns(NetkilnWarning, match="If letters look wrong"):
        assert list(read_table(write(table_of(names), encoding=encoding))["name"][:3]) == names


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_wide_unicode_needs_no_option(write, encoding):
    assert list(read_table(write(table_of(["東京", "Łódź"]), encoding=encoding))["name"][:2]) == ["東京", "Łódź"]


def test_an_encoding_that_is_not_guessed_is_never_misread_in_silence(write):
    mixed = table_of(["Zürich", "Genève"]).encode() + "Orléans,1\r\n".encode("cp1252")
    for content in (table_of(["Łódź", "Wrocław"]).encode("cp1250"), table_of(["Αθήνα"]).encode("cp1253"), mixed):
        with pytest.warns(NetkilnWarning, match="If letters look wrong"):
            read_table(write(content))
    with pytest.raises(DataError, match="not text"):
        read_table(write(np.arange(500.0).tobytes()))
    with pytest.raises(DataError, match="not utf-8 text"):
        read_table(write((table_of(["東京の天気", "さいたま市"]) + "東京").encode()[:-1]))


def test_a_control_character_does_not_make_a_small_file_with_accents_binary(write):
    assert len(read_table(write("city,n\nZürich\0,1\nOslo,2\n"))) == 2
