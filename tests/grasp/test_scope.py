"""Text that the model cannot judge is told from text that it can."""

import pytest

from privlab.grasp import scope
from privlab.studies.grasp import forum

FOREIGN = [
    "私は大阪で看護師をしています。",
    "我是一名护士",
    "저는 간호사입니다",
    "Я работаю медсестрой.",
    "أنا ممرضة",
    "मैं एक नर्स हूँ",
    "Είμαι νοσοκόμα.",
    "Ich bin Lehrer.",
    "Ich arbeite als Krankenschwester in Berlin.",
    "Je suis infirmière à Lyon.",
    "Soy enfermera.",
    "Trabajo en un hospital de noche.",
    "Sono un medico.",
    "Eu sou professora no Porto.",
    "Ik ben leraar in Utrecht.",
    "Jag är lärare.",
    "Jestem nauczycielem.",
    "Ben bir öğretmenim.",
    "Saya seorang guru.",
    "Mimi ni mwalimu.",
    "Tôi là giáo viên.",
    "watashi wa kangoshi desu",
    "Krankenschwester",
    "The day was long and I am tired, pero trabajo como enfermera, so it is normal for me.",
    "I work as a 看護師 at night.",
    "I am a nur\N{CYRILLIC SMALL LETTER DZE}e.",
]


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_other_languages_are_told_from_english(case):
    english = [
        *forum.WORDS["ordinary"],
        "My name is Sarah O'Connell, email me at sarah.oconnell@example.com.",
        "We had a naïve chat at the café about 5 μg of salt.",
        "lol yeah that's kinda true tbh",
    ]
    assert [text for text in FOREIGN if scope.is_english(case(text))] == []
    assert [text for text in english if not scope.is_english(case(text))] == []


@pytest.mark.parametrize(
    "piece",
    [
        "I am a n u r s e.",
        "SELECT * FROM us WHERE job='nurse';",
        "for (i = 0; i < n; i++) { job[i] = 1; }",
        "12 7 33 41 5",
        '{"job": ["a"], "b": {}}',
    ],
)
def test_what_is_not_prose_is_unfamiliar(piece):
    assert not scope.is_familiar(piece, str.split)
    assert scope.is_familiar("Ask [NAME] at [EMAIL] or [PHONE] by 9.", str.split)
