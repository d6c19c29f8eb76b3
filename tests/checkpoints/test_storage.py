import json
import os
from pathlib import Path

import pytest
import safetensors
import torch
from hypothesis import given
from hypothesis import strategies as st

import lightning_ttt
from lightning_ttt import FRN, PARCnet
from lightning_ttt.checkpoints import HEADER_KEY, header, load_backbone, save_backbone
from tests.helpers import tiny_blendnet, tiny_frn, tiny_parcnet


def save_lightning_style(path, backbone, **changes):
    weights = {f"backbone.{name}": tensor for name, tensor in backbone.state_dict().items()}
    torch.save({"state_dict": weights, HEADER_KEY: header(backbone) | changes}, path)


@pytest.mark.parametrize("make", [tiny_blendnet, tiny_parcnet, tiny_frn])
def test_weights_and_settings_round_trip(tmp_path, make):
    backbone = make().backbone
    save_backbone(backbone, tmp_path / "model.safetensors")
    loaded = load_backbone(tmp_path / "model.safetensors")
    assert loaded.settings == backbone.settings
    torch.testing.assert_close(loaded.state_dict(), backbone.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["blendnet", "parcnet", "frn"])
def test_shipped_weights_are_small_versioned_and_credited(name):
    path = Path(lightning_ttt.__file__).parent / "weights" / f"{name}.safetensors"
    with safetensors.safe_open(path, "pt") as file:
        stored = json.loads(file.metadata()[HEADER_KEY])
    assert sum(each.stat().st_size for each in path.parent.iterdir()) < 10e6
    assert (stored["format_version"], stored["backbone"]) == (1, name)
    assert "CC BY" in stored["credit"]


@pytest.mark.parametrize("name", ["model.ckpt", "model.safetensors"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path, backbone = tmp_path / name, tiny_parcnet().backbone
    if path.suffix == ".ckpt":
        save_lightning_style(path, backbone)
    else:
        save_backbone(backbone, path)
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(ValueError, match=f"{name}.*truncated"):
        load_backbone(path)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"state_dict": MakesFolder()}, tmp_path / "model.ckpt")
    with pytest.raises(ValueError, match="Python objects"):
        load_backbone(tmp_path / "model.ckpt")
    assert not (tmp_path / "made").exists()


def test_other_bad_files_are_named(tmp_path):
    path = tmp_path / "model.ckpt"
    with pytest.raises(FileNotFoundError, match="neither a file nor one of"):
        load_backbone(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    with pytest.raises(ValueError, match="Git LFS pointer"):
        load_backbone(path)
    torch.save(torch.nn.Linear(1, 1).state_dict(), path)
    with pytest.raises(ValueError, match="no published PARCnet or FRN"):
        load_backbone(path)
    save_lightning_style(path, tiny_frn().backbone, format_version=99)
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        load_backbone(path)
    with pytest.raises(ValueError, match="holds parcnet weights"):
        FRN.pretrained("parcnet")


def test_the_2024_layer_names_select_the_papers_preset(reference_folder, tmp_path):
    weights = torch.load(reference_folder / "parcnet-is2.ckpt", "cpu", weights_only=True)[
        "state_dict"
    ]
    renamed = {name.replace("out_activ", "out_prelu"): tensor for name, tensor in weights.items()}
    torch.save({"state_dict": renamed}, tmp_path / "2024.ckpt")
    assert load_backbone(tmp_path / "2024.ckpt").settings == PARCnet("paper").backbone.settings


@pytest.mark.parametrize(
    ("make", "setting"),
    [
        (tiny_blendnet, "width"),
        (tiny_blendnet, "depth"),
        (tiny_frn, "hidden"),
        (tiny_frn, "blocks"),
    ],
)
@pytest.mark.parametrize("value", [2**17, 10**12, -1])
def test_settings_that_claim_a_huge_model_are_refused(tmp_path, make, setting, value):
    backbone = make().backbone
    settings = header(backbone)["settings"] | {setting: value}
    save_lightning_style(tmp_path / "model.ckpt", backbone, settings=settings)
    with pytest.raises(ValueError, match=r"outside 0 to|a larger model than it holds"):
        load_backbone(tmp_path / "model.ckpt")


def test_a_tensor_that_claims_more_than_it_stores_is_refused(tmp_path):
    torch.save({"weight": torch.zeros(1).expand(10**6, 10**6)}, tmp_path / "model.ckpt")
    with pytest.raises(ValueError, match="claims more weights"):
        load_backbone(tmp_path / "model.ckpt")


@pytest.mark.parametrize("name", ["model.ckpt", "model.safetensors"])
@given(place=st.integers(0, 3000), damage=st.binary(min_size=1, max_size=8))
def test_a_damaged_file_loads_or_is_refused_by_name(tmp_path_factory, name, place, damage):
    path, backbone = tmp_path_factory.mktemp("model") / name, tiny_blendnet().backbone
    if path.suffix == ".ckpt":
        save_lightning_style(path, backbone)
    else:
        save_backbone(backbone, path)
    data = bytearray(path.read_bytes())
    data[place : place + len(damage)] = damage
    path.write_bytes(data)
    try:
        outcome = all(weight.isfinite().all() for weight in load_backbone(path).parameters())
    except ValueError as error:
        outcome = name in str(error)
    assert outcome
