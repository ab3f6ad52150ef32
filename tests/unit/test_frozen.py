"""`frozen` is held to what the standard library's frozen dataclasses do."""

import dataclasses
import inspect
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxwright import api
from jaxwright.frozen import frozen, signature


def sample(decorate, by_keyword):
    @by_keyword
    class Base:
        hidden: int = dataclasses.field(default=0, repr=False)

    @decorate
    class Sample(Base):
        first: int
        second: int = 2
        ignored: int = dataclasses.field(default=3, compare=False)
        made: tuple = dataclasses.field(default_factory=tuple)
        own: tuple = dataclasses.field(default_factory=tuple, init=False)

        def __post_init__(self):
            if self.first == 2:
                raise ValueError

    return Sample


OURS = sample(frozen, frozen(kw_only=True))
STANDARD = sample(
    dataclasses.dataclass(frozen=True), dataclasses.dataclass(frozen=True, kw_only=True)
)
NAMES = st.sampled_from(["hidden", "first", "second", "ignored", "made", "own", "unknown"])
VALUES = st.integers(0, 2)
CALLS = st.tuples(st.lists(VALUES, max_size=5), st.dictionaries(NAMES, VALUES, max_size=2))


def behaviour(cls, call, other_call):
    try:
        one = cls(*call[0], **call[1])
        other = dataclasses.replace(one, **other_call[1])
    except (TypeError, ValueError) as error:
        return type(error)
    return repr(one), dataclasses.asdict(other), one == other, hash(one), one == call


@given(CALLS, CALLS)
def test_any_call_does_what_a_dataclass_does(call, other_call):
    assert behaviour(OURS, call, other_call) == behaviour(STANDARD, call, other_call)


def test_fields_cannot_change():
    with pytest.raises(dataclasses.FrozenInstanceError):
        OURS(1).first = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        del OURS(1).first


def test_the_signature_is_that_of_a_dataclass():
    def define(decorate):
        @decorate
        class Flags:
            quiet: bool = dataclasses.field(default=True, kw_only=True)
            folder: str
            more: tuple = ()

        return Flags

    standard = inspect.signature(define(dataclasses.dataclass))
    assert [*signature(define(frozen)).parameters.items()] == [*standard.parameters.items()]


def test_a_result_crosses_between_processes():
    result = api.Report((api.Result("an.id", "pass", "It works."),))
    assert pickle.loads(pickle.dumps(result)) == result
