"""What reviewers are shown of the desk."""

from vouchline.schemas.values import iso
from vouchline.serving.backend.index import JsonRecord
from vouchline.serving.backend.protocol import Backend
from vouchline.serving.desk import leases
from vouchline.serving.desk.fates import CaseView
from vouchline.serving.desk.records import CaseState


class Overview:
    def __init__(self, backend: Backend, unmasked: bool) -> None:
        self._backend = backend
        self._unmasked = unmasked

    def about(self, case: str, caller: str) -> JsonRecord:
        """The `desk` of an open review. What does not apply is left out."""
        state, now = self._backend.desk.state(case), self._backend.desk.now()
        if state == CaseState() or not (view := CaseView(self._backend, case)).review:
            return {}
        told: JsonRecord = {}
        if lease := leases.live_lease(state, now):
            told |= {"held_by": lease.by, "until": iso(max(lease.tabs.values()))}
        if handed := state.hand_over:
            told |= {"handed_to": handed.to, "handed_by": handed.by}
            if handed.note:
                told["note"] = handed.note if self._unmasked else view.masked(handed.note)
            if handed.until > now:
                told["reserved_until"] = iso(handed.until)
        if leases.has_skipped(state, now, caller):
            told["skipped"] = True
        for sent in view.pending(state, now):
            pending = {"by": sent.by, "value": sent.value if self._unmasked else view.masked(sent.value)}
            told.setdefault("pending", {}).setdefault(view.present(sent.question), pending)
        return told

    def cases(self, held_by: str | None, handed_to: str | None) -> frozenset[str]:
        """The cases that one reviewer holds, and that were handed to one. None stands for anybody or nobody."""
        now = self._backend.desk.now()

        def fits(state: CaseState) -> bool:
            if handed_to and not (state.hand_over and state.hand_over.to == handed_to):
                return False
            return not held_by or bool((lease := leases.live_lease(state, now)) and lease.by == held_by)

        return frozenset(case for case, state in self._backend.desk.states().items() if fits(state))
