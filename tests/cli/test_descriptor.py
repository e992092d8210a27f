import json
import shlex

import pytest

from brainage_bidsapp.cli.descriptor import describe
from brainage_bidsapp.cli.parser import build_parser
from tests.commands import run


@pytest.fixture(scope="module")
def descriptor(tmp_path_factory):
    path = tmp_path_factory.mktemp("boutiques") / "descriptor.json"
    path.write_text(run("brainage-bidsapp", "--bids-exec-spec").stdout)
    return path


def bosh(*arguments, descriptor):
    return run("bosh", *arguments, env={"HOME": str(descriptor.parent)}).stdout


def test_bosh_accepts_it_and_it_has_what_the_specification_requires(descriptor):
    assert bosh("validate", descriptor, descriptor=descriptor).strip() == "OK"
    content = json.loads(descriptor.read_text())
    inputs = {entry["id"]: entry for entry in content["inputs"]}
    assert {"InputDataset", "OutputLocation", "Help", "ToolVersion", "SubjectLabel"} < set(inputs)
    assert {"participant", "subject", "group", "dataset"} <= set(
        inputs["AnalysisLevel"]["value-choices"]
    )
    assert len(inputs) == len(build_parser()._actions)
    assert {"BIDSAppSpecVersion", "BIDSApplicationVersion"} == set(content["custom"])


def test_the_command_that_bosh_builds_means_what_was_asked(descriptor, tmp_path):
    invocation = {
        "InputDataset": ["my data"],
        "OutputLocation": "out",
        "AnalysisLevel": "group",
        "SubjectLabel": ["01", "02"],
        "Nprocs": 3,
        "MemMb": 512,
        "SkipBidsValidation": True,
        "AllScans": False,
        "Predictions": ["a.tsv", "b c.csv"],
        "Cohort": ["other", "x", "y"],
    }
    (path := tmp_path / "invocation.json").write_text(json.dumps(invocation))
    line = bosh("exec", "simulate", descriptor, "-i", path, descriptor=descriptor)
    program, *words = shlex.split(line.strip().splitlines()[-1])
    parsed = build_parser().parse_args(words)
    assert (program, str(parsed.bids_dir)) == ("brainage-bidsapp", "my data")
    assert (parsed.participant_label, parsed.nprocs, parsed.mem_gb) == (["01", "02"], 3, 0.5)
    assert (parsed.skip_bids_validation, parsed.all_scans) == (True, False)
    assert list(map(str, parsed.predictions)) == ["a.tsv", "b c.csv"]
    assert parsed.cohort == [["other", "x", "y"]]


def test_a_new_option_is_described_without_further_work():
    parser = build_parser()
    parser.add_argument("-q", "--new-thing", type=int, nargs="+", help="5%% more")
    assert describe(parser, levels=["group"])["inputs"][-1] == {
        "id": "NewThing",
        "name": "--new-thing",
        "description": "5% more",
        "value-key": "[NewThing]",
        "optional": True,
        "type": "Number",
        "integer": True,
        "command-line-flag": "--new-thing",
        "list": True,
    }
