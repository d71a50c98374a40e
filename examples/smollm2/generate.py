"""Answers a question: `python generate.py smollm2.plan "What is a microcontroller?"`.

With `--ids` in place of the plan, it prints the question's token ids for generate.c.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import planner

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
END_OF_TURN = 2


def answer(plan: planner.Plan, prompt: list[int], room: int = 256, most: int = 128) -> list[int]:
    """The cache has `room` positions, and one run takes up to `most` tokens."""
    runtime, tokens = planner.Runtime(plan), []
    for start in range(0, len(prompt), most):
        logits = runtime.run({"input_ids": [prompt[start : start + most]]})["logits"]
    while (token := int(np.argmax(logits))) != END_OF_TURN and len(prompt) + len(tokens) < room:
        tokens.append(token)
        logits = runtime.run({"input_ids": [[token]]})["logits"]
    return tokens


def main() -> None:
    path, question = sys.argv[1:]
    tokenizer = Tokenizer.from_file(hf_hub_download(SOURCE, "tokenizer.json"))
    prompt = tokenizer.encode(CHAT.format(question)).ids
    if path == "--ids":
        print(*prompt)
    else:
        print(tokenizer.decode(answer(planner.load(path), prompt)))


if __name__ == "__main__":
    main()
