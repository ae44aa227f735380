import contextlib
import json
import subprocess
import sys

import javaproperties
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bigs.api.arguments import parse_overrides
from bigs.errors import BigsError
from bigs.run.jobfile import Job, load_job, read_properties

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

PROPERTIES = """\
# réglages
stage.01.proc = bigs.modules.learning.sgd.Sgd
stage.1.Sgd.costFunction bigs.modules.learning.sgd.\\
    functions.HingeCostFunction
stage.001.Sgd.stepSize: 1e-4
stage.01.Sgd.iterations: 1:30
stage.01.Sgd.positiveClass: no
stage.01.input.table: t
"""
YAML = """\
stages:
  - proc: Sgd
    Sgd:
      costFunction: HingeCostFunction
      stepSize: 1e-4
      iterations: 1:30
    Sgd.positiveClass: no
    input: {table: t}
"""


@pytest.mark.parametrize(("name", "text"), [("a.job", PROPERTIES), ("a.yaml", YAML), ("a.YML", YAML)])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "  \r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_every_form_gives_the_same_keys(folder, name, text, ending, encoding):
    text = text.replace("\n", ending).replace("\\  ", "\\")
    keys = load_job(folder.write(name, text.encode(encoding))).keys_in_force()[1]
    assert keys["Sgd.costFunction"] == "HingeCostFunction"
    assert (keys["Sgd.stepSize"], keys["Sgd.iterations"], keys["Sgd.positiveClass"]) == (1e-4, [1, 30], "no")
    assert keys["input.table"] == "t"


def test_a_comment_may_be_in_any_encoding_but_a_value_may_not(folder):
    assert load_job(folder.write("a.job", PROPERTIES.encode("latin-1"))).table_names == ("t",)
    with pytest.raises(BigsError, match=r"line 9: this is not UTF-8"):
        load_job(folder.write("a.job", (PROPERTIES + "stage.01.output.table: é").encode("latin-1")))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.job", PROPERTIES + "stage.1.Sgd.stepSize: 1", r"line 9: Sgd.stepSize is already given .*line 5"),
        ("a.job", PROPERTIES + r"stage.1.Sgd.initialModel: C:\users", r"line 9: \\u must be"),
        ("a.job", PROPERTIES + "Sgd.seed: 1", r"line 9: .* as in stage.01.Sgd.seed"),
        ("a.job", PROPERTIES.encode("utf-16"), "Save the file as UTF-8"),
        ("a.job", "# nothing", "has no stage"),
        ("a.job", YAML, r"must end in \.yaml"),
        pytest.param("a.job", "1,2\n" * 300_000, "Is it a data file", id="large"),
        ("a.yaml", YAML + "    Sgd.stepSize: 1", r"line 9: Sgd.stepSize is already given .*line 5"),
        ("a.yaml", YAML + "    metric: [f1, auc]", "line 9: metric takes one value"),
        ("a.yaml", YAML + "    Sgd.seed: []", "line 9: Sgd.seed has no value"),
        ("a.yaml", YAML + "    Sgd.seed: [[1]]", "line 9: expected a single value"),
        ("a.yaml", YAML + "\tmetric: f1", "line 9: this is not valid YAML"),
        ("a.yaml", "stage:\n  - proc: Sgd", 'line 1: .*Did you mean "stages"'),
        ("a.yaml", "stages:\n  proc: Sgd", "line 1: A YAML job is a list"),
        ("a.yaml", "stages:\n  - &a {b: *a}", "line 2: expected a single value"),
        ("a.yaml", YAML.encode("utf-16"), "Save the file as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(folder, name, text, message):
    with pytest.raises(BigsError, match=message):
        load_job(folder.write(name, text))


def test_a_missing_file_is_named(folder):
    with pytest.raises(BigsError, match=r"Cannot read .*none\.job"):
        load_job(folder.path / "none.job")


def test_yaml_stages_can_share_keys_by_merging(folder):
    text = YAML.replace("- proc", "- &first\n    proc") + "  - input.table: u\n    <<: *first\n"
    keys = load_job(folder.write("a.yaml", text)).keys_in_force()[2]
    assert (keys["input.table"], keys["Sgd.stepSize"]) == ("u", 1e-4)


def test_a_parser_file_keeps_escaped_spaces_and_takes_overrides(folder):
    path = folder.write("a.parser", "separator: \\t  \nquote: \\ \nlabel: y \nheader: true\n")
    entries = read_properties(path) + parse_overrides(["header=no", "missing= ", "label = a=b"])
    expected = {"separator": "\t", "quote": " ", "label": "a=b", "header": "no", "missing": " "}
    assert {entry.key: entry.text for entry in entries} == expected
    with pytest.raises(BigsError, match="KEY=VALUE"):
        parse_overrides(["header"])


def test_overrides_stand_in_for_the_file():
    keys = ["stage.2.proc=SgdPredict", "stage.2.input.table=u", "stage.1.proc=MultinomialNaiveBayes"]
    job = load_job(None, parse_overrides([*keys, "stage.01.input.table=t"]))
    assert (job.stage_numbers, job.table_names) == ((1, 2), ("t", "u"))


def test_an_override_of_a_class_sets_the_old_class_keys_aside(folder):
    lines = ["1.HingeCostFunction.regularization: 1", "1.validation: Holdout", "1.Holdout.ordered: true"]
    overrides = ["stage.1.Sgd.costFunction=example", "stage.1.validation=none"]
    job = folder.job(*lines, "1.SgdPredict.costFunction: HingeCostFunction", overrides=overrides)
    assert "validation" not in job.keys_in_force()[1]
    assert [warning.split(", ")[1][:6] for warning in job.warnings] == ["line 4", "line 6", "line 7"]


def test_a_job_survives_json(folder):
    job = load_job(folder.write("a.yaml", YAML + "    Sgd.classes: ['a, b', c]"))
    assert Job.from_json(job.to_json()) == job
    assert job.keys_in_force()[1]["Sgd.classes"] == ["a, b", "c"]
    with pytest.raises(BigsError, match="Upgrade"):
        Job.from_json(json.dumps(json.loads(job.to_json()) | {"format": 99}))


def test_loading_does_not_load_numba(folder):
    code = (
        "import sys, pathlib, bigs.run.jobfile, bigs.run.stages.pipeline;"
        "bigs.run.jobfile.load_job(pathlib.Path(sys.argv[1])); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, folder.write("a.job", PROPERTIES)], check=True)


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))


@seeded
@given(st.dictionaries(TEXT.filter(bool), TEXT.map(str.strip)))
def test_properties_are_read_as_they_were_written(folder, pairs):
    entries = read_properties(folder.write("a.parser", javaproperties.dumps(pairs, timestamp=False).encode()))
    assert {entry.key: entry.text for entry in entries} == pairs
    assert [entry.where.rpartition(" ")[2] for entry in entries] == [str(n + 1) for n in range(len(pairs))]


PIECES = st.sampled_from(
    [*":=.\\\n #-[]{},&*'\"", "²", "nan", "1e999", "9" * 5000, "none", "auto", "0", "Sgd"]
)


@settings(seeded, max_examples=400)
@given(st.sampled_from([("a.job", PROPERTIES), ("a.yaml", YAML)]), st.data())
def test_a_damaged_job_is_loaded_or_refused_but_never_crashes(folder, sample, data):
    name, text = sample
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(PIECES | TEXT) + text[at + data.draw(st.integers(0, 12)) :]
    with contextlib.suppress(BigsError):
        job = load_job(folder.write(name, text.encode()))
        assert Job.from_json(job.to_json()) == job


def test_a_job_that_was_stored_as_text_is_read_with_its_lists(folder):
    job = load_job(folder.write("a.yaml", YAML + "    Sgd.classes: ['a, b', c]"))
    document = json.loads(job.to_json()) | {"format": 1}
    for entry in (entry for stage in document["stages"].values() for entry in stage):
        key, value, where = entry
        entry[:] = [key, ", ".join(value), where, value] if isinstance(value, list) else [*entry, None]
    assert Job.from_json(json.dumps(document)) == job
