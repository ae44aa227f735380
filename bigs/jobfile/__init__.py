"""From property or YAML text to a checked job, and from a job to the program that workers run."""

from bigs.jobfile.classes import COST_FUNCTIONS, PROCESSES, VALIDATIONS
from bigs.jobfile.inheritance import algorithm_of
from bigs.jobfile.job import Job
from bigs.jobfile.loading import load_job
from bigs.jobfile.plan import open_program
from bigs.jobfile.properties import parse_overrides, read_properties
from bigs.jobfile.single_stage import single_stage_job

__all__ = [
    "COST_FUNCTIONS",
    "PROCESSES",
    "VALIDATIONS",
    "Job",
    "algorithm_of",
    "load_job",
    "open_program",
    "parse_overrides",
    "read_properties",
    "single_stage_job",
]
