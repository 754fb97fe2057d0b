"""Names and contact details go, and ordinary text stays. Every person here is invented."""

import re

import pytest
from faker import Faker
from hypothesis import given, settings
from hypothesis import strategies as st

from privlab.grasp.identifiers import removed
from privlab.studies.grasp import forum

NAMES = [
    *("Sarah O'Connell", "John Smith", "Mark Brown", "Grace Young", "Ewan MacAllister"),
    *("Siobhán Ní Bhriain", "Jean-Luc Moreau", "Pieter van der Merwe", "Jürgen Weißmüller"),
    *("María de la Cruz", "João Figueiredo", "Giulia Esposito", "Małgorzata Wiśniewska"),
    *("Dmitri Kuznetsov", "Eleni Papadopoulou", "Ayşe Yıldırım", "Sigríður Jónsdóttir"),
    *("Mohammed al-Rashid", "Fatima Zahra Benali", "Shirin Khorasani", "Yitzhak Ben-Ami"),
    *("Priya Raghunathan", "Gurpreet Dhillon", "Tenzin Wangchuk", "Nirmala Wickramasinghe"),
    *("Wei Zhang", "Li Xiaoming", "Kim Min-jun", "Haruto Takahashi", "Nguyễn Thị Lan"),
    *("Somchai Rattanakosin", "Siti Nurhaliza", "Batbayar Ganbold", "Aigerim Zhaksybekova"),
    *("Chukwuemeka Okonkwo", "Xolani Dlamini", "Tigist Gebremariam", "Wanjiru Kamau"),
    *("Keoni Kealoha", "DeShawn Washington"),
]
FRAMES = [
    "My name is {}.",
    "{} fixed the boiler.",
    "I went to the market with {} last week.",
    "The parcel is for {}, not for me.",
    "That was {}'s idea.",
]


def missed(names, case):
    cases = [(case(frame.format(name)), case(frame)) for name in names for frame in FRAMES]
    return [text for text, frame in cases if removed(text) != frame.format("[NAME]")]


@pytest.mark.slow
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_whole_names_of_many_origins_go_in_any_case(case):
    assert missed(NAMES, case) == []


@pytest.mark.parametrize(("case", "most"), [(str, 0), (str.upper, 10), (str.lower, 10)])
def test_most_lone_names_go(case, most):
    assert len(missed([name.split()[0] for name in NAMES], case)) <= most


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "My name is Sarah O'Connell, email me at sarah.oconnell@example.com or call "
            "+1 415-555-0134.",
            "My name is [NAME], email me at [EMAIL] or call [PHONE].",
        ),
        ("Will said that he will come.", "[NAME] said that he will come."),
        ("Peter plans a trip with June.", "[NAME] plans a trip with [NAME]."),
        ("I asked Rose about the rose.", "I asked [NAME] about the rose."),
        ("my friend bill paid the bill", "my friend [NAME] paid the bill"),
        ("Ask Dr. Stone or Mrs Long.", "Ask Dr. [NAME] or Mrs [NAME]."),
        ("It is by J. R. Hartwell.", "It is by [NAME]."),
        ("Regards,\nHope", "Regards,\n[NAME]"),
        ("i met xolisile. then xolisile left", "i met [NAME]. then [NAME] left"),
        ("I saw Jordan in Jordan.", "I saw [NAME] in Jordan."),
        ("I saw Ива́н Петров there.", "I saw [NAME] there."),
        ("I saw Sa\u200brah and Jose\u0301.", "I saw [NAME] and [NAME]."),
        ("my insta is pixelwren, do look", "my insta is [HANDLE], do look"),
        ("username: bluebird", "username: [HANDLE]"),
        ("連絡はtaro@example.jp です", "[EMAIL] です"),
    ],
)
def test_only_the_identifier_goes(text, expected):
    assert removed(text) == expected


CONTACTS = {
    "[EMAIL]": [
        *("a.b+c@mail.example.co.uk", "ANN@EXAMPLE.COM", "o'neil@example.org", "zoë@exämple.de"),
        *("ann [at] example [dot] org", "ann(at)example.org", "ann dot lee at example dot com"),
        *(
            "ａｎｎ＠ｅｘａｍｐｌｅ．ｃｏｍ",
            "ann @ example.com",
            "ann at gmail.com",
            "ann@localhost",
            "@ann@example.social",
        ),
    ],
    "[LINK]": [
        *("https://example.com/in/ann-lee?id=4155550134", "www.example.org", "example.dev/ann"),
        *("EXAMPLE.COM/ANN", "192.0.2.7", "example dot com", "example[.]com", "sftp://host/ann"),
    ],
    "[HANDLE]": [
        *("@ann", "@Ann_Lee.92", "u/quiet-otter", "/u/otter", "otter#1234"),
        *("quiet_otter", "otter1992", "sarah.oconnell"),
    ],
    "[PHONE]": [
        *("(415) 555-0134", "415.555.0134", "4155550134", "555-0134", "415-555-0134 ext. 12"),
        *(
            "+44 (0)20 7946 0958",
            "07700 900123",
            "01 99 00 12 34",
            "01.99.00.12.34",
            "030/23125123",
        ),
        *("+91 98765 43210", "０９０－１２３４－５６７８", "415–555–0134", "1-800-EXAMPLE"),
        *("four one five five five five oh one three four", "4 1 5 5 5 5 0 1 3 4"),
    ],
}


@pytest.mark.parametrize(("kind", "it"), [(k, it) for k in CONTACTS for it in CONTACTS[k]])
def test_contact_details_go(kind, it):
    for frame in ("Try {} today.", "Try this ({}).", "{}", "Try {}."):
        assert removed(frame.format(it)) == frame.format(kind)


@pytest.mark.parametrize("locale", ["en_US", "en_GB", "en_IN", "de_DE", "fr_FR", "ja_JP", "pt_BR"])
def test_no_digit_of_a_national_number_is_left(locale):
    fake = Faker(locale)
    fake.seed_instance(0)
    left = {removed(f"Ring {fake.phone_number()} today.") for _ in range(100)}
    assert left == {"Ring [PHONE] today."}


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_ordinary_text_stays(case):
    texts = [
        # A brand or a pet may be taken for a person, as the manual says.
        *(text for text in forum.WORDS["ordinary"] if not re.search(r" [A-Z][a-z]", text)),
        "I spent all afternoon grading essays in Osaka, and then flew to New York.",
        "Will you mark the bill as paid? I hope so, and you may.",
        "On Monday, 3 June 2024, at 10:30, the French team won 3-1.",
        "From 2019-2023 it rose from 1,250,000 to $2500000, or by 3.14159265 points.",
        "Mark the date: American and Scottish teams play on Mondays, with a 20 ms delay.",
        "It was due on 2024-06-03, or 03/06/2024, e.g. by post.",
        "My favourite neighbour organised the programme \N{GRINNING FACE}",
    ]
    assert list(map(removed, map(case, texts))) == list(map(case, texts))


@pytest.mark.slow
@settings(deadline=None, derandomize=True)
@given(st.text())
def test_no_text_lets_an_address_through(noise):
    assert "ann@example" not in removed(f"{noise} ann@example.org {noise}")


@pytest.mark.parametrize("marks", ["_{}_", "__{}__", "____{}____", "Name:_{}", "{}²", "¹{}"])
@pytest.mark.parametrize(
    "identifier", ["Maria Garcia", "Maria O'Connell", "415-555-0134", "example.com/maria"]
)
def test_emphasis_or_a_footnotes_mark_hides_no_identifier(marks, identifier):
    said = removed(f"Try {marks.format(identifier)} on CO2 and mp3.")
    assert said.startswith("Try ")
    assert said.endswith(" on CO2 and mp3.")
    assert not any(part in said.lower() for part in ("maria", "garcia", "connell", "555"))


@pytest.mark.parametrize(
    "text", ["I am a paramedic", "I'm a barista", "lmaooo sooo true, reaaally"]
)
def test_a_job_or_a_drawn_out_word_is_no_name(text):
    assert removed(text) == text
