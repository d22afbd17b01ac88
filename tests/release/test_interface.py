"""Every released name, parameter and attribute is still there. More may be added."""

from operator import attrgetter

import pytest

import ggdbayes as gb

from . import observe
from .common import expected

MEMBERS = expected("interface")
EXPORTS = MEMBERS.pop("exports")


def broken_calls(released, current):
    """How a call that suited the released parameters could fail, or change its meaning."""
    places = {name: place for place, (name, *_) in enumerate(current)}
    faults = []
    for place, (name, kind, *default) in enumerate(released):
        if kind.startswith("var_"):
            if kind not in [now[1] for now in current]:
                faults.append(f"{kind} {name} is gone")
        elif name not in places:
            faults.append(f"{name} is gone")
        else:
            _, new_kind, *new_default = current[places[name]]
            if new_kind not in (kind, "positional_or_keyword"):
                faults.append(f"{name} is now {new_kind}")
            if kind != "keyword_only" and places[name] != place:
                faults.append(f"{name} has moved")
            if default and new_default != default:
                faults.append(f"the default of {name} was {default} and is {new_default}")
    known = {name for name, *_ in released}
    return faults + [
        f"{name} is new and required"
        for name, kind, *default in current
        if name not in known and not default and not kind.startswith("var_")
    ]


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda X, y=None, *, q=1, lam=2, more=0: 0, True),
        (lambda X, y, lam=2, *, q: 0, True),
        (lambda y, X, *, q, lam=2: 0, False),
        (lambda X, *, y, q, lam=2: 0, False),
        (lambda X, y, *, q, lam=3: 0, False),
        (lambda X, y, *, q, lam: 0, False),
        (lambda X, y, *, q, more, lam=2: 0, False),
        (lambda X, y, *, lam=2: 0, False),
    ],
)
def test_only_additions_count_as_compatible(later, compatible):
    released = observe.parameters(lambda X, y, *, q, lam=2: 0)
    assert (not broken_calls(released, observe.parameters(later))) == compatible


@pytest.mark.parametrize("name", EXPORTS)
def test_a_released_name_is_exported_and_accepts_the_released_calls(name):
    module = gb.plots if name.startswith("plots.") else gb
    assert name.removeprefix("plots.") in module.__all__
    value = attrgetter(name)(gb)
    if EXPORTS[name] is None:
        assert isinstance(value, type)
    else:
        assert broken_calls(EXPORTS[name], observe.parameters(value)) == []


@pytest.mark.parametrize("kind", MEMBERS)
def test_a_result_keeps_its_attributes_methods_columns_and_keys(kind):
    thing = observe.results()[kind]
    if kind in EXPORTS:
        assert isinstance(thing, getattr(gb, kind))
    for name, released in MEMBERS[kind].items():
        value = getattr(thing, name.removesuffix("()"))
        value = value() if name.endswith("()") else value
        if "parameters" in released:
            assert broken_calls(released["parameters"], observe.parameters(value)) == [], name
        elif "columns" in released:
            assert [c for c in value.columns if c in released["columns"]] == released["columns"]
        elif "keys" in released:
            assert set(released["keys"]) - observe.keys(value) == set(), name
        elif released["type"] != "any":
            assert observe.member(value) == released, name


@pytest.mark.parametrize("name", ["LqLogisticRegression", "LqLogisticRegressionCV"])
def test_an_estimator_keeps_its_parameters(name):
    current = {key: repr(value) for key, value in getattr(gb, name)().get_params().items()}
    assert {key: default for key, _, default in EXPORTS[name]}.items() <= current.items()
