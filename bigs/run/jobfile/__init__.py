"""From property or YAML text to a checked job, and from a job to the program that workers run."""

from bigs.run.jobfile.classes import COST_FUNCTIONS, PROCESSES, VALIDATIONS, algorithm_of
from bigs.run.jobfile.job import Job, open_program
from bigs.run.jobfile.loading import is_declared, load_job, single_stage_job
from bigs.run.jobfile.properties import read_properties

__all__ = [
    "COST_FUNCTIONS",
    "PROCESSES",
    "VALIDATIONS",
    "Job",
    "algorithm_of",
    "is_declared",
    "load_job",
    "open_program",
    "read_properties",
    "single_stage_job",
]
