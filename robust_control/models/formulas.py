"""A problem's functions: what each takes, and at which moment of a stage it can be known."""

from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from robust_control.errors import ModelError, suggest
from robust_control.inputs.signatures import signature_of

if TYPE_CHECKING:
    from robust_control.models.problem import Problem

Function = Callable[..., Any]


class Moment(IntEnum):
    STATE = 0
    ACTION = 1
    DISTURBANCE = 2
    RECOURSE = 3


class Formula(NamedTuple):
    role: str  # what messages call it
    function: Function
    takes: tuple[str, ...]  # variables, derived quantities, parameters and t


def end_role(decision: str, side: str) -> str:
    return f"the {side} end of {decision!r}"


def next_key(state: str) -> str:
    return f"next {state}"


TERMINAL = "the terminal"


class Formulas:
    """`by_key` has a derived quantity under its name. No other key could be an argument's name."""

    def __init__(self, problem: "Problem") -> None:
        self._problem = problem
        groups = problem.states, problem.actions, problem.disturbances, problem.recourse
        self._moments = {name: Moment(k) for k, spaces in enumerate(groups) for name in spaces}
        self._constants = [*problem.parameters, *(["t"] if problem.criterion.timed else [])]
        self.by_key: dict[str, Formula] = {}
        self._roots: dict[str, frozenset[str]] = {name: frozenset([name]) for name in self._moments}
        for name in problem.derived:
            self._derive([name])
        self.dynamics = self._read_dynamics(problem.dynamics)
        self.payoff = "cost" if problem.reward is None else "reward"
        self.terms = self._read_parts(self.payoff, getattr(problem, self.payoff))
        self.conditions = self._read_parts("feasible", problem.feasible)
        for key in self.conditions.values():
            self._require_a_decision(key)
        if problem.terminal is not None:
            self._add(TERMINAL, self.read("terminal", problem.terminal, problem.states))
        for decisions in (problem.actions, problem.recourse):
            for name, space in decisions.items():
                earlier = list(self._moments)[: list(self._moments).index(name)]
                for side, end in zip(("low", "high"), space.ends, strict=True):
                    if callable(end):
                        self._add(end_role(name, side), self.read(end_role(name, side), end, earlier, name))

    def roots(self, *keys: str) -> frozenset[str]:
        """The variables on which these depend, directly or not."""
        return frozenset().union(*(self._roots.get(key, ()) for key in keys))

    def moment(self, key: str) -> Moment:
        return max((self._moments[name] for name in self.roots(key)), default=Moment.STATE)

    def _add(self, key: str, formula: Formula) -> str:
        self.by_key[key], self._roots[key] = formula, self.roots(*formula.takes)
        return key

    def _derive(self, chain: list[str]) -> None:
        """Read the last of `chain`, after all that it takes."""
        name, derived = chain[-1], self._problem.derived
        if name in chain[:-1]:
            cycle = " → ".join(chain[chain.index(name) :])
            raise ModelError(
                f"derived= has a cycle: {cycle}, where each takes the next. Write one of them from the "
                "variables instead, or make it a state."
            )
        if name not in self.by_key:
            role, variables = f"derived[{name!r}]", [*self._moments, *self._constants]
            takes = _arguments(
                role, derived[name], [*variables, *derived], variables, variables + list(derived)
            )
            for each in takes:
                if each in derived:
                    self._derive([*chain, each])
            self._add(name, Formula(role, derived[name], takes))

    def read(self, role: str, function: Function, seen: Iterable[str], decision: str = "") -> Formula:
        """A function that may depend only on the variables `seen`, before some `decision`."""
        seen, names = set(seen), [*self._moments, *self._problem.derived]
        allowed = [name for name in names if self.roots(name) <= seen] + self._constants
        # A function of **names need not depend on the decisions beside its own.
        offered = [k for k in allowed if not decision or self.moment(k) < self._moments[decision]]
        takes = _arguments(role, function, names + self._constants, offered, allowed)
        for name in takes:
            if unseen := self.roots(name) - seen:
                raise self._too_early(role, name, max(unseen, key=list(self._moments).index), decision)
        return Formula(role, function, takes)

    def _chain(self, role: str, name: str, root: str) -> str:
        chain = [name]
        while chain[-1] != root:
            chain.append(next(each for each in self.by_key[chain[-1]].takes if root in self.roots(each)))
        return f"{role} takes " + ", which takes ".join(map(repr, chain))

    def _too_early(self, role: str, name: str, root: str, decision: str) -> ModelError:
        moment = self._moments[root]
        if role == "terminal":
            remedy = "After the last stage there is only the state. Carry that value in a state."
        elif decision and moment == self._moments[decision]:
            remedy = (
                f"An end may take only decisions declared before {decision!r}. Reorder them, or use "
                "feasible=."
            )
        elif not decision and moment != Moment.DISTURBANCE:
            remedy = "A rule cannot take what it is to decide. Write it from what has been seen."
        else:
            moved = repr(decision) if decision else "the decision"
            remedy = (
                f"Actions are chosen before {root!r} is known. If {moved} comes later, move it to recourse=."
            )
        return ModelError(f"{self._chain(role, name, root)}, which it cannot be given. {remedy}")

    def _read_parts(self, role: str, parts: Any) -> dict[str | None, str]:
        """The key of each named part, or under None that of the whole."""
        if parts is None:
            return {}
        if not isinstance(parts, Mapping):
            return {None: self._add(f"the {role}", self._read_whole(role, parts))}
        if not all(isinstance(name, str) and name for name in parts):
            raise ModelError(f"{role} has the keys {list(parts)}. Name each part with a string.")
        roles = {name: f"{role}[{name!r}]" for name in parts}
        return {name: self._add(roles[name], self._read_whole(roles[name], parts[name])) for name in parts}

    def _read_whole(self, role: str, function: Function) -> Formula:
        early = role.startswith("feasible") and not self._problem.recourse
        return self.read(
            role, function, [*self._problem.states, *self._problem.actions] if early else self._moments
        )

    def _require_a_decision(self, key: str) -> None:
        if self.moment(key) == Moment.DISTURBANCE:
            role, _, takes = self.by_key[key]
            name = max(takes, key=self.moment)
            root = max(sorted(self.roots(name)), key=self.moment)
            raise ModelError(
                f"{self._chain(role, name, root)}, but no decision in recourse= that could meet it. Let it "
                "take one, or put the limit in a state's space and pass outside='forbid'."
            )

    def _read_dynamics(self, dynamics: Any) -> dict[str | None, str]:
        states = self._problem.states
        if not isinstance(dynamics, Mapping):
            return {None: self._add("the dynamics", self._read_whole("dynamics", dynamics))}
        for name in dynamics:
            if name not in states:
                raise ModelError(f"dynamics names {name!r}, which is not a state. {suggest(name, states)}")
        if missing := [name for name in states if name not in dynamics]:
            raise ModelError(
                f"dynamics has no function for {missing}. Give one for each state, such as "
                f"`lambda {missing[0]}: {missing[0]}` for one that stays."
            )
        return {k: self._add(next_key(k), self._read_whole(f"dynamics[{k!r}]", dynamics[k])) for k in states}


def _arguments(
    role: str, function: Function, known: list[str], offered: list[str], allowed: list[str]
) -> tuple[str, ...]:
    """The `known` names that a function takes.

    `**names` gets those `offered`, and an argument with a default is given only if it is `allowed`.
    """
    try:
        signature = signature_of(function)
    except (TypeError, ValueError):
        raise ModelError(
            f"{role} must be a function with named arguments, such as `lambda {known[0]}: ...`, not "
            f"{function!r:.60}."
        ) from None
    taken: list[str] = []
    for name, argument in signature.parameters.items():
        needed = argument.default is argument.empty
        if argument.kind is argument.VAR_KEYWORD:
            return tuple(dict.fromkeys([*offered, *taken]))
        if argument.kind in (argument.POSITIONAL_ONLY, argument.VAR_POSITIONAL):
            raise ModelError(f"{role} must take {name!r} by name. Wrap it in a lambda with named arguments.")
        if name in (known if needed else allowed):
            taken.append(name)
        elif needed and name == "t":
            raise ModelError(f"{role} takes t, but the problem has no stages. Give horizon= or period=.")
        elif needed:
            raise ModelError(f"{role} takes {name!r}, which it cannot be given. {suggest(name, allowed)}")
    return tuple(taken)
