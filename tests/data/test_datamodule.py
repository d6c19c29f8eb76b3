import numpy as np
import pytest
import soundfile
import torch

from lightning_ttt import PacketLossDataModule, Periodic
from tests.helpers import voice


def epoch(loader):
    return torch.cat([batch["received"].flatten() for batch in loader])


def test_three_files_make_three_splits_that_depend_on_the_seed(audio_folder):
    def names(seed):
        splits = PacketLossDataModule(audio_folder, seed=seed).splits
        return tuple(source.path.name for sources in splits.values() for source in sources)

    assert all(len(files) == 1 for files in PacketLossDataModule(audio_folder).splits.values())
    assert sorted(names(0)) == ["B.FLAC", "a.wav", "c.wav"]
    assert names(0) == names(0)
    assert len({names(seed) for seed in range(6)}) > 1


def test_a_file_listed_twice_lands_in_one_split(audio_folder):
    data = PacketLossDataModule([audio_folder, audio_folder / "more" / ".." / "a.wav"])
    assert sum(map(len, data.splits.values())) == 3


def test_whole_files_keep_their_rate_and_length(audio_folder):
    batches = PacketLossDataModule(audio_folder, test_share=1, losses=Periodic(5)).test_dataloader()
    shapes = set()
    for batch in batches:
        shapes.add((batch["sent"].shape[1], int(batch["sample_rate"]), int(batch["packet_size"])))
        assert torch.equal(batch["received"], batch["sent"] * ~batch["missing"])
        assert batch["missing"].float().mean() == pytest.approx(0.2, abs=0.02)
    assert shapes == {(12000, 8000, 160), (32160, 16000, 320), (9600, 8000, 160)}


def test_training_chunks_of_mixed_rates_keep_their_pitch(tmp_path):
    for rate in (8000, 22050, 48000):
        soundfile.write(tmp_path / f"{rate}.wav", voice(1, rate), rate)
    data = PacketLossDataModule(tmp_path, 16000, val_share=0, test_share=0, chunk_seconds=0.5)
    (batch,) = data.train_dataloader()
    assert (torch.fft.rfft(batch["clean"]).abs().argmax(1) * 2).tolist() == [200] * 6


def test_draws_are_new_each_epoch_fixed_in_test_and_blind_to_workers(audio_folder):
    def draws(workers):
        data = PacketLossDataModule(audio_folder, noise="pink", batch_size=1, num_workers=workers)
        return [
            epoch(loader) for loader in 2 * [data.train_dataloader()] + 2 * [data.test_dataloader()]
        ]

    first, second, test, test_again = alone = draws(0)
    assert not torch.equal(first, second)
    assert torch.equal(test, test_again)
    assert all(map(torch.equal, alone, draws(2)))


def snrs(data):
    return [
        10 * np.log10(float(b["clean"].square().sum() / (b["sent"] - b["clean"]).square().sum()))
        for b in data.test_dataloader()
    ]


@pytest.mark.parametrize("noise", ["white", "pink", "babble", "folder"])
def test_noise_comes_at_the_given_snr(audio_folder, noise):
    noise = audio_folder / "more" if noise == "folder" else noise
    data = PacketLossDataModule(audio_folder, noise=noise, snr_db=7, test_share=1)
    assert snrs(data) == pytest.approx([7] * 3, abs=0.01)


def test_a_range_of_snrs_is_drawn_from(audio_folder):
    drawn = snrs(PacketLossDataModule(audio_folder, noise="white", snr_db=(0, 20), test_share=1))
    assert 0 < min(drawn) < max(drawn) - 0.1 < 20


def test_pink_noise_has_equal_power_in_each_octave(audio_folder):
    (batch,) = PacketLossDataModule(audio_folder / "B.FLAC", noise="pink").test_dataloader()
    power = torch.fft.rfft(batch["sent"] - batch["clean"])[0].abs().square()
    assert 0.8 < power[500:1000].sum() / power[4000:8000].sum() < 1.25


def test_problems_are_named(audio_folder, tmp_path):
    with pytest.raises(ValueError, match="no file is left for the train split"):
        PacketLossDataModule(audio_folder / "a.wav").train_dataloader()
    with pytest.raises(ValueError, match="noise must be"):
        PacketLossDataModule(audio_folder, noise="purple")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        PacketLossDataModule(tmp_path / "nowhere").test_dataloader()
    (audio_folder / "broken.wav").write_text("not audio")
    with pytest.raises(ValueError, match=r"broken\.wav cannot be read"):
        PacketLossDataModule(audio_folder).test_dataloader()
