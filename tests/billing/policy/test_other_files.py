"""Reading the organisation, aliases and budgets."""

from datetime import date
from decimal import Decimal
from itertools import permutations, product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from accounting import InputError
from accounting.billing.files.aliases import read_aliases
from accounting.billing.files.budgets import read_budgets
from accounting.billing.files.organisation import read_organisation
from accounting.model.aliases import Alias
from accounting.model.policy import Budget

ORG = "project,unit,parent,managers,from"
ALIASES = "kind,alias,name,source,from,to"
BUDGETS = "unit,project,user,amount,hours,resource,from,to"
YEAR = "2024-01-01,2024-12-31"


@pytest.fixture
def saved(tmp_path):
    """A function that writes some lines to a file, and returns its path."""

    def saved(*lines):
        (tmp_path / "file.csv").write_text("".join(f"{line}\n" for line in lines))
        return str(tmp_path / "file.csv")

    return saved


def march(day):
    return date(2024, 3, day)


def test_projects_and_units_move_on_their_days_in_any_order_of_rows(saved):
    rows = [
        "phys,Science/Physics,,,",
        ",Science,University,,",
        ",Physics,Engineering,,2024-03-10",
        ",Physics,/,,2024-03-20",
        "phys,,,,2024-03-30",
    ]
    for ordered in permutations(rows):
        organisation = read_organisation(saved(ORG, *ordered))
        assert [organisation.path_of("phys", march(day)) for day in (9, 10, 20, 30)] == [
            ("University", "Science", "Physics"),
            ("Engineering", "Physics"),
            ("Physics",),
            (),
        ]


def test_an_empty_parent_leaves_a_unit_where_it_is(saved):
    rows = [",Physics,Science,,", "new,Physics,,,2024-03-10", ',Physics,,"ada; bo, cy dee",']
    organisation = read_organisation(saved(ORG, *rows, ",Arts,,,"))
    assert organisation.path_of("new", march(11)) == ("Science", "Physics")
    assert organisation.managers_of("Physics") == ["ada", "bo", "cy", "dee"]
    assert organisation.units == {"Arts", "Physics", "Science"}


@pytest.mark.parametrize("cells", ["A / B / C,", "C,A/B", "B/C,A/B", "A/B/C,B", "/A/B/C,"])
def test_a_path_and_a_parent_may_say_the_same(saved, cells):
    assert read_organisation(saved(ORG, f"p,{cells},,")).path_of("p", march(1)) == ("A", "B", "C")


def test_two_units_may_change_places_on_one_day(saved):
    rows = ["p,B,A,,", ",A,B,,2024-03-10", ",B,/,,2024-03-10"]
    assert read_organisation(saved(ORG, *rows)).path_of_unit("A", march(10)) == ("B", "A")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("phys,Arts,,,", "'phys' in 'Arts', and line 2 puts it in 'Physics' on the same day"),
        ("phys,,,,", "'phys' in no unit, and line 2"),
        ("art,Arts/Physics,,,", "Two units cannot have the same name"),
        (",Science,Physics,,2031-01-01", "from 2031-01-01, .* 'Science' under 'Physics' under"),
        (",Arts,Arts,,", "a circle: 'Arts' under 'Arts'"),
        (",Physics,,,2024-03-01", "a day but no parent. To move that to the top, write /"),
        (",A/B,C,,", "in different places"),
        (",A//B,,,", "an empty name"),
        ("bio,/,,,", "/ is no unit"),
        ("bio,,Science,,", "names no unit"),
        (",,,ada,", "names no unit"),
        ("bio,Physics,,,03/04/2024", "Write it as YYYY-MM-DD"),
    ],
)
def test_a_bad_place_names_its_line(saved, row, message):
    with pytest.raises(InputError, match=rf"file\.csv, line 3: .*{message}"):
        read_organisation(saved(ORG, "phys,Physics,Science,,", row))


def test_a_tree_may_be_a_hundred_levels_deep_and_no_move_may_deepen_it(saved):
    chain = [f",u{level + 1},u{level},," for level in range(1, 100)]
    assert len(read_organisation(saved(ORG, *chain)).path_of_unit("u100", march(1))) == 100
    with pytest.raises(InputError, match=r"line 101: from 2024-03-01, .* over 100 levels"):
        read_organisation(saved(ORG, *chain, ",u1,top,,2024-03-01"))
    shortened = read_organisation(saved(ORG, *chain, ",u50,/,,2024-02-01", ",u1,top,,2024-03-01"))
    assert len(shortened.path_of_unit("u49", march(1))) == 50


@settings(max_examples=200)
@given(
    st.dictionaries(st.tuples(st.sampled_from("abcd"), st.integers(1, 3)), st.sampled_from("abcd/"))
)
def test_moves_are_refused_exactly_if_they_ever_make_a_circle(saved, moves):
    def has_circle(day):
        parents = {unit: moves[unit, since] for unit, since in sorted(moves) if since <= day}
        above = set(parents)
        for _ in range(5):
            above = {parents[unit] for unit in above if unit in parents}
        return bool(above)

    path = saved(ORG, *(f",{unit},{moves[unit, day]},,{march(day)}" for unit, day in moves))
    if any(map(has_circle, (1, 2, 3))):
        with pytest.raises(InputError, match="circle"):
            read_organisation(path)
    else:
        assert read_organisation(path).units >= {unit for unit, _day in moves}


def test_aliases_keep_their_case_except_for_resources(saved):
    rows = [
        "User,Ada@uni.edu,ada,k8s,2024-03-01,2024-03-31",
        "pool,GPU-old,gpu,,,",
        "resource,gpu:NVIDIA-A100,gpu:a100,,,",
    ]
    assert read_aliases(saved(ALIASES, *rows, rows[1])).rows == (
        Alias("username", "Ada@uni.edu", "ada", "k8s", march(1), march(31)),
        Alias("resource_pool", "GPU-old", "gpu"),
        Alias("resource", "gpu:nvidia-a100", "gpu:a100"),
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("group,a,b,,,", "none of these: user, project, pool, resource"),
        ("user,a,,,,", "needs both"),
        ("user,a,a,,,", "an alias of itself"),
        ("user,old,other,,2024-03-31,", "line 2 also says what 'old' stands for"),
        ("user,new,old,k8s,2024-03-31,", "go round in a circle"),
        ("user,a,b,,2024-03-02,2024-03-01", "before it begins"),
        ("pool,a,b,,2024-03-01,", "only the alias of a user or a project can have dates"),
        ("resource,a,b,k8s,,", "for every source"),
        ("resource,slots,cpu,,,", "slots can neither"),
        ("resource,cpu,slots,,,", "slots can neither"),
        ("resource,gpu:a100,gpu,,,", "cannot stand for"),
        ("resource,gpu:a100,tpu:a100,,,", "cannot stand for"),
        ("resource,gpu:*,gpu:a100,,,", "should look like"),
    ],
)
def test_a_bad_alias_names_its_line(saved, row, message):
    with pytest.raises(InputError, match=rf"file\.csv, line 3: .*{message}"):
        read_aliases(saved(ALIASES, "user,old,new,,,2024-03-31", row))


def test_a_chain_may_have_a_hundred_aliases(saved):
    chain = [f"user,u{number},u{number + 1},,," for number in range(101)]
    assert read_aliases(saved(ALIASES, *chain[1:])).name("username", "u1", "", march(1)) == "u101"
    with pytest.raises(InputError, match="line 2: it begins a chain of over 100"):
        read_aliases(saved(ALIASES, *chain))


@settings(max_examples=300)
@given(
    st.dictionaries(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["", "x", "y"])),
        st.tuples(st.sampled_from("abcd"), st.integers(1, 4), st.integers(0, 3)),
        max_size=6,
    )
)
@example({("a", ""): ("b", 1, 3), ("a", "x"): ("d", 1, 1), ("b", "x"): ("a", 1, 3)})
@example({("a", ""): ("b", 1, 3), ("a", "x"): ("d", 1, 3), ("b", "x"): ("a", 1, 3)})
def test_aliases_are_refused_exactly_if_they_circle_in_some_source_on_some_day(saved, drawn):
    rows = {
        (alias, source): (name, range(first, first + more + 1))
        for (alias, source), (name, first, more) in drawn.items()
        if alias != name
    }

    def has_no_end(name, source, day):
        for _ in range(5):
            found = [rows[key] for key in ((name, source), (name, "")) if key in rows]
            names = [new_name for new_name, days in found if day in days]
            if not names:
                return False
            name = names[0]
        return True

    lines = [
        f"user,{alias},{name},{source},{march(days[0])},{march(days[-1])}"
        for (alias, source), (name, days) in rows.items()
    ]
    if any(has_no_end(*case) for case in product("abc", "xyz", range(1, 8))):
        with pytest.raises(InputError, match="circle"):
            read_aliases(saved(ALIASES, *lines))
    else:
        assert len(read_aliases(saved(ALIASES, *lines)).rows) == len(rows)


def test_a_budget_is_of_money_or_of_hours(saved):
    rows = [f'Science/Physics,,,"$1,250,000.50",,,{YEAR}', f",phys,ada,,12 000,GPU:*,{YEAR}"]
    days = date(2024, 1, 1), date(2024, 12, 31)
    assert read_budgets(saved(BUDGETS, *rows)).budgets == (
        Budget(Decimal("1250000.50"), *days, unit="Physics"),
        Budget(Decimal(12_000), *days, resource="gpu", project="phys", username="ada"),
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f",phys,,100,,,{YEAR}", "line 2 has a budget for the same payer.* write their sum"),
        (f",,,100,,,{YEAR}", "no unit, project or user"),
        (f",bio,,100,5,gpu,{YEAR}", "either an amount"),
        (f",bio,,100,,gpu,{YEAR}", "either an amount"),
        (f",bio,,,5,,{YEAR}", "either an amount"),
        (f",bio,,-5,,,{YEAR}", "not a plain number"),
        (f',bio,,"12,000",,,{YEAR}', "Write it as 12000"),
        (",bio,,5,,,2024-01-01,", "its first and its last day"),
        (",bio,,5,,,2024-01-01,2024-12", "to is '2024-12', which is not a time"),
        (",bio,,5,,,2024-02-01,2024-01-31", "before it begins"),
    ],
)
def test_a_bad_budget_names_its_line(saved, row, message):
    with pytest.raises(InputError, match=rf"file\.csv, line 3: .*{message}"):
        read_budgets(saved(BUDGETS, f",phys,,100,,,{YEAR}", row))
