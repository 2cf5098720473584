"""OpenTofu applies a release's Terraform module, on the emulator.

It needs the provider for AWS, so `scripts/test release` runs it, and `scripts/test` does not.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

from emulated_stack import CONFIG, EmulatedStack
from release import release, unpack
from standins.ministack import MiniStack
from standins.process import installed

ROOT = """
provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}

module "tidemark" {
  source     = "./%s/terraform"
  config_dir = "${path.module}/config"

  search_target        = "off"
  monitoring           = "off"
  shard_count          = 2
  other_glue_databases = ["kb", "shop"]
}

output "tidemark" {
  value = module.tidemark
}
"""


def test_the_module_makes_the_stack_changes_its_config_and_destroys_it(tmp_path: Path) -> None:
    root, mirror = tmp_path / "root", tmp_path / "mirror"
    archive = unpack(release(tmp_path), "aws", root)
    (root / "main.tf").write_text(ROOT % archive.name)
    (root / "config").mkdir()
    # conda-forge files them under Terraform's registry.
    providers = installed("terraform/plugins/registry.terraform.io")
    shutil.copytree(providers, mirror / "registry.opentofu.org", copy_function=os.symlink)
    (tmp_path / "tofurc").touch()

    with MiniStack() as emulator:
        environment = emulator.environment | {"TF_CLI_CONFIG_FILE": str(tmp_path / "tofurc")}

        def tofu(*arguments: str, config: str = CONFIG, status: int = 0) -> str:
            (root / "config/tidemark.toml").write_text(config)
            command = [str(installed("terraform/bin/tofu")), *arguments, "-no-color"]
            result = subprocess.run(
                command, cwd=root, env=environment, capture_output=True, text=True
            )
            assert result.returncode == status, result.stdout + result.stderr
            return result.stdout + result.stderr

        tofu("init", f"-plugin-dir={mirror}")
        tofu("validate")
        subprocess.run(
            [installed("terraform/bin/tofu"), "fmt", "-check"],
            cwd=archive / "terraform",
            check=True,
        )
        tofu("apply", "-auto-approve")
        tofu("plan", "-detailed-exitcode")
        stack = EmulatedStack(emulator, tmp_path)
        outputs = json.loads(tofu("output", "-json"))["tidemark"]["value"]
        assert outputs["stream_name"] == stack.resources()["Stream"]
        assert outputs["config_check"].startswith("passed") and outputs["search_url"] is None

        before, misspelt = stack.functions(), CONFIG.replace("event_time", "event_tmie")
        # Twice, since a refused config must not count as deployed.
        for _ in range(2):
            assert "event_tmie" in tofu("apply", "-auto-approve", config=misspelt, status=1)
        assert stack.functions() == before

        tofu("apply", "-auto-approve", config=CONFIG + '[[table]]\nname = "support.copies"')
        stack.send()
        stack.assert_each_record_is_in_the_tables_once()
        stack.wait_for("the new table", lambda: stack.ids("copies") == stack.ids("events"))

        tofu("destroy", "-auto-approve")
        assert stack.functions() == {}
        assert stack.ids("copies") == [record["id"] for record in stack.sent]
