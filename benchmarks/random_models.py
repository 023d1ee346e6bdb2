"""Models of a real shape with random weights, for timing where nothing can be downloaded.

A search should meet what it meets in a trained model: a few likely children, and samples that end.
"""

import json

from selfshot.problems import ProblemSettings, load_problems

SHAPES = {
    "gptj": {"model_type": "gptj", "n_embd": 4096, "n_layer": 28, "n_head": 16, "vocab_size": 50400},
    "default": {
        "model_type": "llama",
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49152,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": False,  # tied random ones would send each branch to and fro between two tokens
    },
}
# Standard deviations. Large embeddings outweigh the layers, whose sum would repeat one token for ever.
LOGIT_SPREAD, EMBEDDING_SPREAD = 12, 1 / 8  # the last, for each root of the width
SAMPLE_TOKENS = 60  # one token in this many has no text, and so ends a sample


def save(shape, folder, device, dtype):
    import torch
    import transformers

    from selfshot.models.local import devices

    config = transformers.AutoConfig.for_model(**shape, bos_token_id=0, eos_token_id=0)
    size = config.vocab_size - config.vocab_size // SAMPLE_TOKENS
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=_tokenizer(size))
    tokenizer.add_special_tokens({"eos_token": "<end>"})
    tokenizer.save_pretrained(folder)
    root = config.hidden_size**0.5
    torch.manual_seed(0)
    with torch.device(devices.claim(device)), torch.no_grad():
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
        model.get_input_embeddings().weight.normal_(std=EMBEDDING_SPREAD * root)
        model.get_output_embeddings().weight.normal_(std=LOGIT_SPREAD / root)
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)


def _tokenizer(size):
    """Learned from HumanEval, so that prompts have their usual length, and filled up with numbered words."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    options = {"special_tokens": ["<end>"], "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    tokenizer.train_from_iterator(
        [problem.prompt for problem in load_problems(ProblemSettings())],
        trainers.BpeTrainer(vocab_size=min(size, 2048), show_progress=False, **options),
    )
    described = json.loads(tokenizer.to_str())
    vocabulary = described["model"]["vocab"]
    for token in range(len(vocabulary), size):
        vocabulary[f"Ġw{token}"] = token  # Ġ spells a space
    return Tokenizer.from_str(json.dumps(described))
