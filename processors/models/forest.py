"""Boosted trees as plain arrays, and their probabilities. It needs only numpy, so a worker runs without LightGBM."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vouchline.processors.models.hub import Floats

_CELLS_AT_ONCE = 20_000  # rows times trees; more would only leave the processor's cache


class Forest(NamedTuple):
    """The nodes of all trees, numbered through. The field names are stored in model files."""

    roots: NDArray[Any]
    """Each tree's first node, by output and round. Two classes have one output, and more have one each."""
    depth: int
    column: NDArray[Any]
    """For each node, the column that it tests."""
    threshold: Floats
    """A number goes left unless it is above this."""
    missing_goes_right: NDArray[np.bool_]
    category_set: NDArray[Any]
    """For a test of a category, its row in `sets`. For any other node 0, which is an empty set."""
    sets: NDArray[np.bool_]
    """By set and category code, whether the category goes right."""
    children: NDArray[Any]
    """Left and right. A leaf is its own child, so that all trees can be walked to the same depth."""
    value: Floats
    """What a leaf adds to its output's log odds."""

    def probabilities(self, table: Floats) -> Floats:
        """For each row of numbers and category codes, the probability of each class."""
        step = max(_CELLS_AT_ONCE // self.roots.size, 1)
        scores = np.vstack([self._scores(table[start : start + step]) for start in range(0, len(table), step)])
        if len(self.roots) == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        odds = np.exp(scores - scores.max(1, keepdims=True))
        shares: Floats = odds / odds.sum(1, keepdims=True)
        return shares

    def _scores(self, table: Floats) -> Floats:
        """Walk all trees for all rows at once, a level at a time, and sum the leaves of each output."""
        row_starts = np.arange(0, table.size, table.shape[1])[:, None, None]
        nodes = np.broadcast_to(self.roots, (len(table), *self.roots.shape))
        has_missing = np.isnan(table).any()
        codes = np.nan_to_num(table).clip(0, self.sets.shape[1] - 1).astype(np.intp) if len(self.sets) > 1 else None
        for _ in range(self.depth):
            cells = row_starts + self.column.take(nodes)
            values = table.take(cells)
            goes_right = values > self.threshold.take(nodes)
            if has_missing:
                goes_right |= np.isnan(values) & self.missing_goes_right.take(nodes)
            if codes is not None:
                goes_right |= self.sets.take(self.category_set.take(nodes) * self.sets.shape[1] + codes.take(cells))
            nodes = self.children.take(2 * nodes + goes_right)
        scores: Floats = self.value.take(nodes).sum(2)
        return scores


class _Node(NamedTuple):
    """One entry of each of a forest's arrays. The defaults are those of a leaf."""

    children: tuple[int, int]
    column: int = 0
    threshold: float = np.inf
    missing_goes_right: bool = False
    category_set: int = 0
    value: float = 0.0


def read_forest(dumped: dict[str, Any], code_count: int) -> Forest:
    """The forest in what LightGBM's `dump_model` returns. Category codes are below `code_count`, and never missing."""
    nodes: list[_Node] = []
    sets = [np.zeros(code_count, bool)]
    depths = []

    def add(given: dict[str, Any], depth: int) -> int:
        """Add a node after those below it, and return its number."""
        if "leaf_value" in given:
            depths.append(depth)
            nodes.append(_Node((len(nodes), len(nodes)), value=given["leaf_value"]))
            return len(nodes) - 1
        children = add(given["left_child"], depth + 1), add(given["right_child"], depth + 1)
        if given["decision_type"] == "==":
            left = [int(code) for code in str(given["threshold"]).split("||")]
            sets.append(~np.isin(np.arange(code_count), left))
            nodes.append(_Node(children, given["split_feature"], category_set=len(sets) - 1))
        else:
            nodes.append(_Node(children, given["split_feature"], given["threshold"], not given["default_left"]))
        return len(nodes) - 1

    roots = np.array([add(tree["tree_structure"], 0) for tree in dumped["tree_info"]])
    arrays = {name: np.array(values) for name, values in zip(_Node._fields, zip(*nodes, strict=True), strict=True)}
    by_output = roots.reshape(-1, dumped["num_tree_per_iteration"]).T.copy()
    return Forest(roots=by_output, depth=max(depths), sets=np.array(sets), **arrays)
