import pytest

from rig_nb.jobs.distill.report import LabelAudit, Report


@pytest.mark.parametrize(
    ("flawless", "ending"),
    [(2, "hard 3/4, l0 5/5, l1 5/5."), (20, "hard 3/4, 100/100 for 20 labels together.")],
)
def test_of_many_labels_only_those_in_doubt_are_named(flawless, ending):
    labels = [LabelAudit(0, f"l{n}", 9, 5, 5) for n in range(flawless)]
    labels += [LabelAudit(0, "hard", 9, 4, 3), LabelAudit(0, "rare", 1, 0, 0)]
    note = Report(bound=0.95, audited=104, disagreed=1, labels=labels).notes(["topic"], 100, 200)[1]
    assert note.endswith(f": {ending} Not in the audit: rare.")
