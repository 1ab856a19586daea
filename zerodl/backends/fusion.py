"""Rewrites of a recorded step that keep its meaning and save passes over memory."""

from __future__ import annotations

from collections.abc import Sequence

from zerodl.backends.formulas import Formula, Value, as_float, trace
from zerodl.backends.tape import Op, Step, View

# The optimizer hands a rule its weights, their gradient and then its settings.
SCALED_SUBTRACTIONS = {trace(lambda x, y, scale: x - scale * y, 3), trace(lambda x, y, scale: x - y * scale, 3)}
UNUSED = as_float(0)  # Stands for an input of a map that none of the wanted outputs depends on.


def optimize(step: Step) -> Step:
    """Fuse and prune. Each map of the result has a traced `Formula` that uses all its inputs."""
    ops = [_joined([op], op.outputs) if op.kind == "map" else op for op in step]
    return tuple(_work_in_place(_drop_unread(_join_maps(_fuse_scaled_adds(ops)))))


def _joined(maps: Sequence[Op], outputs: Sequence[View]) -> Op:
    """One map that gives `outputs` as the `maps` would, run in turn."""

    def traced(inputs: Sequence[View]) -> Formula:
        def function(*values: Value) -> tuple[Value, ...]:
            known = dict(zip(inputs, values, strict=True))
            for op in maps:
                assert op.formula
                formula = op.formula if isinstance(op.formula, Formula) else trace(op.formula, len(op.inputs))
                results = formula(*(known.get(view, UNUSED) for view in op.inputs))
                known.update(zip(op.outputs, results, strict=True))
            return tuple(known[view] for view in outputs)

        return trace(function, len(inputs))

    offered = list(dict.fromkeys(view for op in maps for view in op.inputs))
    used = [offered[at] for at in traced(offered).used_inputs]
    return Op("map", tuple(outputs), tuple(used), traced(used))


def _fuse_scaled_adds(ops: list[Op]) -> list[Op]:
    """`g = a @ b`, read only by `w = w - scale * g`, becomes one product that never stores g."""
    for update in [op for op in ops if op.formula in SCALED_SUBTRACTIONS]:
        w, g, scale = update.inputs
        users = [at for at, op in enumerate(ops) if g in op.reads | op.writes]
        product = ops[users[0]]
        makes_g = len(users) == 2 and product.kind == "matmul" and product.outputs == (g,)
        if not makes_g or update.outputs != (w,) or scale.shape != (1, 1):
            continue
        if product.inputs[1].flipped or product.inputs[1].fill is not None:  # A GPU scales this factor with a map.
            continue
        made_at, used_at = users
        if w not in product.reads and not any(op.writes & product.reads for op in ops[made_at:used_at]):
            ops[used_at] = Op("matmul_add", (w,), (*product.inputs, scale, w))
            del ops[made_at]
    return ops


def _join_maps(ops: list[Op]) -> list[Op]:
    joined: list[Op] = []
    for op in ops:
        last = joined[-1] if joined else op
        alike = last is not op and last.kind == op.kind == "map" and last.outputs[0].shape == op.outputs[0].shape
        if alike and last.writes & op.reads:
            joined[-1] = _joined([last, op], list(dict.fromkeys(last.outputs + op.outputs)))
        else:
            joined.append(op)
    return joined


def _drop_unread(ops: list[Op]) -> list[Op]:
    kept: list[Op] = []
    needed: set[View] = set()
    for op in reversed(ops):
        wanted = [view for view in op.outputs if view.fill is not None or view in needed]
        if not wanted:
            continue
        has_unread_outputs = op.kind == "map" and len(wanted) < len(op.outputs)
        kept.append(_joined([op], wanted) if has_unread_outputs else op)
        needed = (needed - op.writes) | kept[-1].reads
    return kept[::-1]


def _work_in_place(ops: list[Op]) -> list[Op]:
    """Let a map write over an input that nothing needs afterwards, which keeps more in cache."""
    first: dict[View, int] = {}
    last: dict[View, int] = {}
    for at, op in enumerate(ops):
        for view in op.reads | op.writes:
            first.setdefault(view, at)
            last[view] = at
    names: dict[View, View] = {}
    for at, op in enumerate(ops):
        if op.kind == "map":
            shape = op.outputs[0].shape
            spent = [v for v in op.inputs if v.fill is None and last[v] == at and v.shape == shape]
            fresh = [v for v in op.outputs if v.fill is None and first[v] == at]
            names.update({new: names.get(old, old) for new, old in zip(fresh, spent, strict=False)})
    return [op.renamed(names) for op in ops]
