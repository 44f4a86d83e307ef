"""Which words of a text an erasure replaces, and that different texts stay different."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounting.model.pseudonyms import Erasure, Pseudonyms, exact_digest
from accounting.model.reach import Mention, namesakes_of, reach_of

SALT = "pepper"


def erasing(*names, others=()):
    """The erasures of these names, in order. Their pseudonyms are P1, P2 and so on."""
    mentions = [Mention("user", user) for user in others]
    return Pseudonyms(
        [
            Erasure(
                number=number,
                pseudonym=f"P{number}",
                salt=SALT,
                digest=exact_digest(SALT, name),
                reach=reach_of(name, namesakes_of(name, [name], mentions), SALT),
            )
            for number, name in enumerate(names, start=1)
        ]
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ada/jupyter-ada", "P1/jupyter-P1"),
        ("/home/ada/x_ada.py", "/home/P1/x_P1.py"),
        ("home%2Fada%2Fx", "home%2FP1%2Fx"),
        ("“ada”\nada's", "“P1”\nP1's"),
        ("adam ada2 canada adaé ada\u0301", "adam ada2 canada adaé ada\u0301"),
        ("ada-lee/ada.b/ADA-LEE-1", "ada-lee/ada.b/ADA-LEE-1"),
        ("ada-lee-ada ada.bc ada-leek", "ada-lee-P1 P1.bc P1-leek"),
    ],
)
def test_a_name_is_replaced_as_a_word_outside_the_names_of_other_users(text, expected):
    assert erasing("ada", others=["ada-lee", "ada.b", "adam"]).apply(text) == expected


def test_another_case_gets_another_pseudonym_unless_it_is_another_users():
    capital, upper = erasing("ada").apply("Ada ADA").split()
    assert capital.startswith("P1")
    assert upper.startswith("P1")
    assert len({"P1", capital, upper}) == 3
    assert erasing("ada", others=["Ada"]).apply("Ada ada") == "Ada P1"
    assert erasing("ada").apply("Killed by Ada", "outcome") == "Killed by P1"


def test_a_user_is_replaced_only_by_the_whole_name():
    names = ["ada", "Ada", "ada-new", "ada@uni.edu"]
    assert list(map(erasing("ada").username, names)) == ["P1", *names[1:]]


def test_names_of_several_words_are_found_whole():
    pseudonyms = erasing("ada@uni.edu", "Jo Ng", "李雷")
    text = "ada@uni.edu, bo@uni.edu, Jo Ng, Jo, /李雷/"
    assert pseudonyms.apply(text) == "P1, bo@uni.edu, P2, Jo, /P3/"


@pytest.mark.parametrize("name", ["1001", "gpu", "total", "default", "x", "---"])
def test_a_common_word_is_replaced_only_where_it_names_a_user(name):
    pseudonyms = erasing(name)
    assert pseudonyms.username(name) == "P1"
    assert pseudonyms.apply(f"/a/{name}/b") == f"/a/{name}/b"
    assert pseudonyms.label(f"acme.io/owner={name}") == "acme.io/owner=P1"
    assert pseudonyms.label(f"qos={name}") == f"qos={name}"


TEXTS = st.lists(st.sampled_from(["ada", "Ada", "lee", "bo", "m", "-", "/", "."]), max_size=7)


@settings(max_examples=300)
@given(TEXTS.map("".join), TEXTS.map("".join))
def test_texts_never_fall_together_and_a_second_pass_changes_nothing(one, other):
    names, others = ("ada", "lee", "ada-lee"), ["ada-lee", "bo.ada"]
    all_three = erasing(*names, others=others)
    replaced = all_three.apply(one)
    assert (replaced == all_three.apply(other)) == (one == other)
    assert all_three.apply(replaced) == replaced
    # What was stored under the first erasure alone meets what arrives after all of them.
    assert all_three.apply(erasing("ada", others=others).apply(one)) == replaced
