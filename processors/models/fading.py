"""Neighbours that lose weight where later labels contradict them.

The lessons near a point are its witnesses. A witness speaks about a class only so far as the points before it claimed
its place for that class, so a hard case or one of a new class says little. A change-point test on their labels gives
the chance that the class has changed its meaning there, and when (Shiryaev, 1963). Points from before then go to the
class that the witnesses agree on. If they agree on none, those points lose weight, and the score is in doubt.

All of this is worked out when a point is scored, from the present lessons in their order. So teaching costs nothing
more, and a lesson that is removed leaves no effect.
"""

from itertools import pairwise
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import NEAREST, Ints, Neighbours, Scored, Standing, Votes, smallest
from vouchline.schemas.errors import CatalogError

FORMAT = 1
"""The version of `Fading`, and of the settings below: a change to one of them changes a fitted model's proposals."""

# Who testifies. All distances are squared.
_AGES = (80, 480, 2880)  # the lessons are divided at these ages, so that many old ones cannot crowd out the new
_WITNESSES = 20  # from each division
_ELDERS = 8  # the older points that claim a witness's place
_CLAIM_RANGE = 5.0  # in reaches: elders that are further away claim nothing
_WITNESS_RANGE = 4.0  # in distances to a point's eighth example: a witness that is further away says nothing of it
_MIN_REACH = 0.05
_TIE_BREAK = 1e-3

# The test.
_NOISY_LABELS = 0.1  # the share of wrong labels that is no sign of a change
_CHANGE_ODDS = 0.001  # at each witness
_CHANGED_SHARES = np.array([0.6, 0.95])  # of a class's cases, those that a change gives to other classes
_MAX_RIVALS = 16  # how many classes a wrong label is taken to choose among
_MEMORY = 15.0  # a witness counts 1/e as much once so many have followed it
_MAX_EARLIER = 4.0  # all the witnesses that may be older than the fit count as so many, at most
_EARLIER_MEMORY = 2.0  # as `_MEMORY`, for them

# What follows from it.
_MIN_CHANCE = 0.05  # a change that is less likely has no effect at all
_UNKNOWN = 0.5  # the weight, in witnesses, of not knowing what a class has become
_AGREEMENT = (0.7, 0.9)  # from the first share of the witnesses to the second, a class takes over the faded points
_NOISE = (3.0, 0.1)  # of a faded point, at those two shares


class Fading(TypedDict):
    """What a fit measures on its examples, to tell a contradiction from the usual disagreement. It is stored."""

    format: int
    reach: float
    """The median squared distance from an example to the nearest other one."""
    dissent: float
    """The share of the examples that contradict the class which their neighbours claim."""


def fit_fading(points: Floats, classes: Ints, held_out: Ints) -> Fading:
    """Measure the examples at `held_out`, each against all the others."""
    if len(points) < 2:
        return Fading(format=FORMAT, reach=_MIN_REACH, dissent=0.0)
    points, each = points.astype(np.float32), np.arange(len(held_out))
    distances = _distances(points[held_out], points)
    distances[each, held_out] = np.inf
    elders = _elders(distances, classes)
    reach = max(float(np.median(elders.distances.min(1))), _MIN_REACH)
    claims = _claims(elders, classes.max() + 1, reach)
    borne_out = (claims[each, classes[held_out]].sum() + 1) / (claims.sum() + 1)
    return Fading(format=FORMAT, reach=round(reach, 6), dissent=round(float(abs(1 - borne_out)), 6))


class _Elders(NamedTuple):
    """The nearest older points, along the last axis."""

    distances: Floats
    classes: Ints


class _Timeline(NamedTuple):
    """The stored points from the oldest to the newest, examples first. A point's time is its place here."""

    rows: Ints
    witnesses: Ints
    """The times of the lessons that may testify."""
    fit: int
    """The time from which lessons are known to be newer than the examples."""


class _Testimony(NamedTuple):
    """What the witnesses of one point say about one class, the oldest first."""

    times: Ints
    labels: Ints
    weights: Floats


class _Change(NamedTuple):
    """What has become of the points of one class, near one point."""

    chances: Floats
    """For each of them, the chance that the class has changed since."""
    heirs: Floats
    """By class, the share that takes their place. What is missing from 1 is unknown."""
    noise: float


class FadingNeighbours(Neighbours):
    """Scores as `Neighbours` does, except where lessons show that a class has changed.

    Raises:
        CatalogError: `fading` is of a later format.
    """

    def __init__(self, points: Floats, classes: Ints, ridge: float, fading: Fading) -> None:
        if fading["format"] != FORMAT:
            raise CatalogError("it was fitted by a later version of Vouchline")
        super().__init__(points, classes, ridge)
        self._reach = fading["reach"]
        self._usual_dissent = min(fading["dissent"] + _NOISY_LABELS, 0.45)
        self._standings: dict[str, Standing] = {}  # the oldest first
        self._examples_near: dict[str, _Elders] = {}  # of the lessons that have been witnesses
        self._timeline: _Timeline | None = None

    def add(self, name: str, point: Floats, label: int, standing: Standing = "since the fit") -> None:
        """Add a point as the newest, in place of any point of the same name."""
        super().add(name, point, label)
        self._standings[name] = standing

    def remove(self, name: str) -> None:
        """Remove the named point, if there is one, and with it all that it said of others."""
        super().remove(name)
        self._standings.pop(name, None)
        self._examples_near.pop(name, None)
        self._timeline = None

    def _in_order(self) -> _Timeline:
        if self._timeline is None:
            # Workers may get borrowed lessons in different orders, so those count as the oldest.
            borrowed = sorted(name for name, standing in self._standings.items() if standing == "borrowed")
            labelled = {name: standing for name, standing in self._standings.items() if standing != "borrowed"}
            lessons = np.fromiter(map(self._row_of.__getitem__, [*borrowed, *labelled]), int)
            rows = np.concatenate([np.arange(self._training_size), lessons])
            first = len(rows) - len(labelled)
            fit = first + [*labelled.values(), "since the fit"].index("since the fit")
            self._timeline = _Timeline(rows, np.arange(first, len(rows)), fit)
        return self._timeline

    def _score_chunk(self, distances: Floats, class_count: int) -> Scored:
        if not self._standings:
            return super()._score_chunk(distances, class_count)
        timeline = self._in_order()
        distances = distances[:, timeline.rows].clip(0)  # so that no tie depends on what was removed
        times = smallest(distances, NEAREST)
        rows, near = timeline.rows[times], np.take_along_axis(distances, times, 1)
        votes = self._votes(distances, times, class_count) if len(timeline.witnesses) else None
        scored = self._regress(rows, near, class_count, votes)
        if votes is None:
            return scored
        weights = np.exp((near.min(1, keepdims=True) - near) / self._reach)
        return scored._replace(doubt=np.average(1 - votes.shares.max(2), 1, weights))

    def _votes(self, distances: Floats, times: Ints, class_count: int) -> Votes | None:
        """How each point's neighbours, which are at these `times`, count. None if no witness contradicts any."""
        timeline, one_hot = self._in_order(), np.eye(class_count)
        witnesses = _witnesses(distances, timeline.witnesses)
        labels = self._classes[timeline.rows[witnesses]]
        examples = distances[:, : self._training_size]
        eighth = np.take_along_axis(examples, smallest(examples, _ELDERS), 1).max(1, keepdims=True)
        nearness = _taper(np.take_along_axis(distances, witnesses, 1), _WITNESS_RANGE * eighth.clip(_MIN_REACH))
        claims = _claims(self._elders_of(timeline.rows[witnesses]), class_count, self._reach) * nearness[..., None]

        # By point and class. It takes more than one witness to contradict a class.
        contradicted = (claims * (1 - one_hot[labels])).sum(1) > 1.05
        if not contradicted.any():
            return None
        classes = self._classes[timeline.rows[times]]
        votes = Votes(one_hot[classes], np.zeros(classes.shape))
        for point, old in zip(*contradicted.nonzero(), strict=True):
            members = np.flatnonzero(classes[point] == old)
            testimony = _Testimony(witnesses[point], labels[point], claims[point, :, old])
            votes.noise[point] += _NOISE[0] * _outdated(testimony, old, timeline.fit, times[point])
            change = self._change(testimony, old, times[point, members], class_count)
            votes.shares[point, members] += change.chances[:, None] * (change.heirs - one_hot[old])
            votes.noise[point, members] += change.chances * change.noise
        return votes

    def _elders_of(self, witnesses: Ints) -> _Elders:
        """For the witnesses at these rows, the nearest among the examples and the same point's earlier witnesses."""
        points = self._points[witnesses]
        between = _distances(points, points) + _TIE_BREAK  # an example goes first
        between[:, ~np.tri(witnesses.shape[1], k=-1, dtype=bool)] = np.inf
        labels = np.broadcast_to(self._classes[witnesses][:, None], between.shape)
        examples = self._examples_nearest_to(witnesses)
        return _elders(np.dstack([examples.distances, between]), np.dstack([examples.classes, labels]))

    def _examples_nearest_to(self, lessons: Ints) -> _Elders:
        """They are found once for each lesson, when it is first a witness."""
        first = self._training_size
        rows, places = np.unique(lessons.ravel(), return_inverse=True)
        names = [self._names[row - first] for row in rows.tolist()]
        new = [name for name in names if name not in self._examples_near]
        for start in range(0, len(new), 256):
            some = new[start : start + 256]
            points = self._points[[self._row_of[name] for name in some]]
            distances = _distances(points, self._points[:first], self._norms[:first])
            found = zip(*_elders(distances, self._classes[:first]), strict=True)
            self._examples_near.update(zip(some, map(_Elders._make, found), strict=True))
        columns = zip(*map(self._examples_near.__getitem__, names), strict=True)
        return _Elders._make(np.array(column)[places.reshape(lessons.shape)] for column in columns)

    def _change(self, testimony: _Testimony, old: int, times: Ints, class_count: int) -> _Change:
        """What has become of the points of the class `old` that were added at these `times`."""
        before_fit = testimony.times < self._in_order().fit
        testimony = testimony._replace(weights=_discounted(testimony.weights, before_fit))
        odds = _odds_of_change(testimony, old, self._usual_dissent, class_count)
        up_to = np.concatenate([[0], odds.cumsum()])  # the odds that it changed before each witness
        later = up_to[-1] - up_to[np.searchsorted(testimony.times, times, "right")]
        chances = (later / (1 + up_to[-1]) - _MIN_CHANCE).clip(0) / (1 - _MIN_CHANCE)

        # A lesson that may be older than the examples can put them in doubt, but cannot overrule them.
        since = testimony.weights * up_to[1:] / up_to[-1] * ~before_fit
        heirs = np.bincount(testimony.labels, since, class_count) / (since.sum() + _UNKNOWN)
        agreement = np.interp(heirs.max(), _AGREEMENT, (0, 1))
        noise = float(np.interp(heirs.max(), _AGREEMENT, _NOISE))
        return _Change(chances, (1 - agreement) * heirs + agreement * (np.arange(class_count) == heirs.argmax()), noise)


def _odds_of_change(testimony: _Testimony, old: int, usual_dissent: float, class_count: int) -> Floats:
    """For each witness, the odds that it was the first after the class `old` changed, against no change at all.

    The cases of a class that changes go to any others, or else all to one, which noise would seldom do.
    """
    _, labels, weights = testimony
    agrees = labels == old
    heir = np.bincount(labels, weights * ~agrees).argmax()
    rivals = min(class_count - 1, _MAX_RIVALS)
    if_agreeing = np.log((1 - _CHANGED_SHARES) / (1 - usual_dissent))
    if_not = np.log(_CHANGED_SHARES / usual_dissent)
    to_any = np.where(agrees[:, None], if_agreeing, if_not)
    to_one = np.where(agrees[:, None], if_agreeing, (labels == heir)[:, None] * (if_not + np.log(rivals)))

    def likelihood_ratio(log_ratios: Floats) -> Floats:
        from_each_on = (weights[:, None] * log_ratios)[::-1].cumsum(0)[::-1]
        ratios: Floats = np.exp(from_each_on).mean(1)
        return ratios

    odds: Floats = _CHANGE_ODDS * weights * (likelihood_ratio(to_any) + likelihood_ratio(to_one) / rivals) / 2
    return odds


def _outdated(testimony: _Testimony, old: int, fit: int, times: Ints) -> Floats:
    """For the points at these `times`, how surely each is a lesson from before the class `old` got its present meaning.

    That is one which may be older than the `fit`, and contradicts it where the labels since have borne it out.
    """
    agrees, since = testimony.labels == old, testimony.times >= fit
    support = max(testimony.weights[since & agrees].sum() - testimony.weights[since & ~agrees].sum(), 0)
    dissent = testimony.weights * (~since & ~agrees)
    outdated: Floats = (times[:, None] == testimony.times) @ dissent * (1 - np.exp(-support / _EARLIER_MEMORY))
    return outdated


def _witnesses(distances: Floats, lessons: Ints) -> Ints:
    """For each point, the times of the nearest `lessons` of each age, in order. The newer of two equals goes first."""
    edges = sorted({0, len(lessons), *(max(len(lessons) - age, 0) for age in _AGES)})
    chosen = []
    for start, end in pairwise(edges):
        times = lessons[start:end]
        chosen.append(times[smallest(distances[:, times] + np.linspace(_TIE_BREAK, 0, len(times)), _WITNESSES)])
    return np.sort(np.hstack(chosen))


def _discounted(weights: Floats, before_fit: NDArray[np.bool_]) -> Floats:
    """The weights of witnesses, less for those that many have followed. Those from before the fit soon give way."""
    recent: Floats = weights * np.exp((weights.cumsum() - weights.sum()) / _MEMORY)
    earlier, since = recent[before_fit].sum(), recent[~before_fit].sum()
    recent[before_fit] *= _MAX_EARLIER / max(earlier, _MAX_EARLIER) * np.exp(-since / _EARLIER_MEMORY)
    return recent


def _claims(elders: _Elders, class_count: int, reach: float) -> Floats:
    """By class, along a new last axis, how firmly the elders claim a place: 1 if they are close and all agree."""
    least = elders.distances.min(-1, keepdims=True)
    weights = np.exp((least - elders.distances) / reach)
    cells = np.arange(least.size).reshape(least.shape) * class_count + elders.classes
    votes = np.bincount(cells.ravel(), weights.ravel(), least.size * class_count).reshape(*least.shape[:-1], -1)
    claims: Floats = (votes / weights.sum(-1, keepdims=True)) ** 2 * _taper(least, _CLAIM_RANGE * reach)
    return claims


def _elders(distances: Floats, classes: Ints) -> _Elders:
    """The nearest of the points along the last axis."""
    nearest = smallest(distances, _ELDERS)
    classes = np.broadcast_to(classes, distances.shape)
    return _Elders(np.take_along_axis(distances, nearest, -1), np.take_along_axis(classes, nearest, -1))


def _distances(points: Floats, others: Floats, norms: Floats | None = None) -> Floats:
    """Squared, from each point to each of the others, whose squared `norms` may be known."""
    norms = (others**2).sum(-1) if norms is None else norms
    distances: Floats = (points**2).sum(-1)[..., None] + norms[..., None, :] - 2 * points @ others.swapaxes(-1, -2)
    return distances.clip(0)


def _taper(distances: Floats, limit: Floats | float) -> Floats:
    """1 up to half the limit, and from there down to 0 at the limit."""
    weights: Floats = (2 - 2 * distances / limit).clip(0, 1)
    return weights
