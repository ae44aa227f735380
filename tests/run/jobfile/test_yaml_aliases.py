import pytest

from bigs.errors import BigsError
from bigs.run.jobfile.yaml_stages import yaml_entries


@pytest.fixture
def keys_of(tmp_path):
    def read(*stages):
        (path := tmp_path / "job.yaml").write_text("stages:\n" + "".join(f"- {own}\n" for own in stages))
        return sorted((entry.key.removeprefix("stage."), entry.text) for entry in yaml_entries(path))

    return read


@pytest.mark.parametrize("nothing", ["", "~", "null", "{}"])
def test_an_empty_section_has_no_keys(keys_of, nothing):
    assert keys_of(f"proc: Sgd\n  Sgd: {nothing}") == [("01.proc", "Sgd")]


def test_of_merged_mappings_the_earlier_wins_and_own_keys_win_over_all(keys_of):
    keys = keys_of("&a {x: 1, y: 1}", "&b {x: 2, y: 2, z: 2}", "{<<: [*a, *b], y: 3}")
    assert keys[5:] == [("03.x", "1"), ("03.y", "3"), ("03.z", "2")]


@pytest.mark.parametrize("leaf", ["{x: 1}", "{x: [1, 2]}", "{}"])
@pytest.mark.parametrize("is_merged", [False, True])
def test_aliases_that_multiply_are_refused(keys_of, leaf, is_merged):
    def level(inner):
        if is_merged:
            return "{<<: [" + ", ".join([inner] * 200) + "]}"
        return "{" + ", ".join(f"k{at}: {inner}" for at in range(200)) + "}"

    with pytest.raises(BigsError, match=r"line \d+: .* limit of 1 MB"):
        keys_of(f"{{n: &a0 {leaf}}}", *(f"&a{at + 1} {level(f'*a{at}')}" for at in range(4)))
