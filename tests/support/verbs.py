"""Each way of asking about many rows, as a function of the rows, a model and options that gives each row's status."""

import pytest

import rig_nb as rig

PACK = 4


def extract(rows, model, **options):
    return rig.extract(rows, "n! int", model=model, **options)["rig_status"].tolist()


def packed(rows, model, **options):
    return extract(rows, model, pack=PACK, **options)


def background(rows, model, **options):
    job = rig.extract(rows, "n! int", model=model, background=True, **options)
    return job.result(120)["rig_status"].tolist()


def generate(rows, model, **options):
    return rig.generate(rows, model=model, **options)["rig_status"].tolist()


def evaluate(rows, model, **options):
    (frame,) = rig.evaluate(rows, "n! int", models=[model], **options).frames.values()
    return frame["rig_status"].tolist()


JOBS = (extract, packed, background, generate, evaluate)
every_job = pytest.mark.parametrize("job", JOBS)


def requests_for(job, rows):
    """How many requests it takes when every answer is good."""
    return rows // PACK if job is packed else rows
