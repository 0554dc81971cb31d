"""Train the part-of-speech tagger that tells homographs apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.torch import save_file
from tokenizers import BertWordPieceTokenizer
from torch import Tensor, nn

from pipelines.speech.families.small_voice.checkpoint import TAGGER_FILE
from pipelines.speech.families.small_voice.tagger import ENDINGS, TAGS, WORD_WIDTH, Tagger
from training.fit import fit
from training.voice import tagged_text

BERT = "google-bert/bert-base-uncased"
BERT_WORDS = 14_000  # its commonest
MIN_COUNT = 6  # in the corpus, for any other word to be in the vocabulary
MIN_COUNT_FOR_OFFSET = 50
STEPS = 10_000
WORDS_PER_BATCH = 1_200
SHOWN_SHARE = 0.3


class ProjectedVectors(nn.Module):
    """BERT's word vectors, made short. This places the words that the corpus hardly has."""

    def __init__(self, vectors: Tensor, is_common: Tensor) -> None:
        super().__init__()
        self.vectors = vectors  # [words, BERT's width]
        self.is_common = is_common  # [words]
        self.project = nn.Linear(vectors.shape[1], WORD_WIDTH)
        self.offsets = nn.Parameter(torch.zeros(len(vectors), WORD_WIDTH))

    def forward(self, ids: Tensor) -> Tensor:
        offsets = F.embedding(ids, self.offsets) * self.is_common[ids, None]
        return F.dropout(self.project(self.vectors[ids]) + offsets, 0.05, self.training)


def train() -> None:
    sentences = tagged_text.load()
    counts = Counter(word for sentence in sentences for word, _ in sentence)
    tokenizer = BertWordPieceTokenizer(hf_hub_download(BERT, "vocab.txt"))
    pieces = map(tokenizer.id_to_token, range(tokenizer.get_vocab_size()))
    bert_words = [piece for piece in pieces if piece.isascii() and piece.isalpha()][:BERT_WORDS]
    vocabulary = sorted({*bert_words, *(word for word in counts if counts[word] >= MIN_COUNT)})

    torch.manual_seed(0)
    network = Tagger(vocabulary)
    is_common = [True] * len(ENDINGS) + [counts[w] >= MIN_COUNT_FOR_OFFSET for w in vocabulary]
    network.embed = ProjectedVectors(_bert_vectors(vocabulary, tokenizer), torch.tensor(is_common))

    # The sentences of a batch have one length, so that none is padded.
    by_length = defaultdict(list)
    for sentence in sentences:
        words, tags = zip(*sentence, strict=True)
        by_length[len(words)].append([network.encode(words), [TAGS.index(tag) for tag in tags]])
    groups = [torch.tensor(rows) for rows in by_length.values()]  # each [sentences, 2, length]
    sizes = [group.numel() for group in groups]

    def losses(rng: Random) -> dict[str, Tensor]:
        (group,) = rng.choices(groups, sizes)
        rows = torch.randint(len(group), (WORDS_PER_BATCH // group.shape[2],))
        ids, tags = group[rows].unbind(1)
        logits = network(ids, torch.rand(ids.shape) < SHOWN_SHARE).float()
        return {"tags": F.cross_entropy(logits.flatten(0, 1), tags.flatten())}

    fit("voice-tagger", network, losses, STEPS, rate=0.003)
    _export(network.eval(), vocabulary)


def _bert_vectors(vocabulary: Sequence[str], tokenizer: BertWordPieceTokenizer) -> Tensor:
    """Return [endings + words, width]: zeros, and then the mean of each word's pieces."""
    with safe_open(hf_hub_download(BERT, "model.safetensors"), "pt") as file:
        table = file.get_tensor("bert.embeddings.word_embeddings.weight")
    encodings = tokenizer.encode_batch(list(vocabulary), add_special_tokens=False)
    vectors = torch.stack([table[encoding.ids].mean(0) for encoding in encodings])
    vectors = (vectors - vectors.mean(0)) / vectors.std() / 2
    return F.pad(vectors, (0, 0, len(ENDINGS), 0))


@torch.no_grad()
def _export(network: Tagger, vocabulary: Sequence[str]) -> None:
    weights = {
        key: value.half()
        for key, value in network.state_dict().items()
        if not key.startswith("embed.")
    }
    vectors = network.embed(torch.arange(len(network.word_ids)))
    weights["embed.weight"] = vectors.to(torch.float8_e4m3fn)  # even so, half of the file
    save_file(weights, TAGGER_FILE, {"vocabulary": " ".join(vocabulary)})
