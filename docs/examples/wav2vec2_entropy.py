"""Adapt a speech recogniser to each noisy utterance, by making it surer of its letters.

    pip install transformers
    python docs/examples/wav2vec2_entropy.py FOLDER_OF_ENGLISH_SPEECH

The reference is model-labelled: it is the same model's transcript of the clean audio.
"""

from argparse import ArgumentParser

import lightning as L
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Subset
from torchmetrics.functional.text import word_error_rate
from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

from lightning_ttt import PacketLossDataModule, Steps, TTTCallback

NAME, RATE = "facebook/wav2vec2-base-960h", 16000
TEMPERATURE = 2.5  # the model is so sure of most letters that their entropy has no gradient


class Recogniser(L.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = Wav2Vec2ForCTC.from_pretrained(NAME)
        self.tokenizer = Wav2Vec2CTCTokenizer.from_pretrained(NAME)

    def forward(self, audio: Tensor) -> Tensor:
        return self.model((audio - audio.mean()) / (audio.std() + 1e-7)).logits[0]

    def ttt_loss(self, audio: Tensor) -> Tensor:
        logits = self(audio)
        entropy = torch.distributions.Categorical(logits=logits / TEMPERATURE).entropy()
        # Most frames are blank, and rewarding those would teach the model to say nothing.
        letters = logits.argmax(-1) != self.tokenizer.pad_token_id
        return (entropy * letters).sum() / letters.sum().clamp(min=1)

    def predict_step(self, audio: Tensor) -> str:
        return self.tokenizer.decode(self(audio).argmax(-1))


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--files", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--snr-db", type=float, default=5)
    options = parser.parse_args()
    data = PacketLossDataModule(
        options.folder, RATE, noise="white", snr_db=options.snr_db, test_share=1
    )
    files = data.test_dataloader().dataset
    items = list(Subset(files, range(min(options.files, len(files)))))
    model = Recogniser()

    def transcribe(key: str, *callbacks: L.Callback) -> list[str]:
        loader = DataLoader([item[key][: round(options.seconds * RATE)] for item in items])
        return L.Trainer(callbacks=list(callbacks), logger=False, devices=1).predict(model, loader)

    reference, frozen = transcribe("clean"), transcribe("sent")
    tuned = transcribe("sent", TTTCallback(Steps(steps=5, lr=1e-3, parameters="norm")))
    print(f"Word errors against {len(' '.join(reference).split())} model-labelled words:")
    for label, found in (("frozen", frozen), ("tuned", tuned)):
        print(f"  {label}: {word_error_rate(found, reference):.1%}")


if __name__ == "__main__":
    main()
