"""Holds the built program against transformers on a published model, which it downloads.

Needs torch and transformers. Takes a Hugging Face id, and then any options for longhaul.
"""

import json
import subprocess
import sys
from pathlib import Path

import oracle
import torch
import transformers
from record_smollm2 import PROMPTS, QUESTIONS

TEXTS = ["docs/examples/the-salt-road.txt", "engine/attention/policy.cc", __file__]
OPTIONS = ["--json", "--temperature", "0", "--max-tokens", "32", "--set", "cache.persist=false"]


def run(*arguments: str) -> oracle.Record:
    command = ["build/bin/longhaul", *arguments, "-m", *sys.argv[1:]]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)
    record: oracle.Record = json.loads(done.stdout)
    return record


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
    for path in TEXTS:
        ids = tokenizer.encode(Path(path).read_text())
        same = run("tokenize", "--json", "-f", path)["tokens"] == ids
        print(f"{path}: {len(ids)} ids, {'the same' if same else 'DIFFERENT'}")

    cases = {}
    for name, question in QUESTIONS.items():
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, tokenize=False
        )
        prompt = tokenizer.encode(str(chat), add_special_tokens=False)
        cases[name] = prompt, run("ask", *OPTIONS, question)
    for name, text in PROMPTS.items():
        cases[name] = tokenizer.encode(text), run("generate", *OPTIONS, "--prompt", text)

    # transformers is given Longhaul's tokens, so one near-tie doesn't hide all that follow it.
    model = oracle.load(sys.argv[1])
    for name, (prompt, answer) in cases.items():
        tokens = answer["tokens"]
        logits = model(torch.tensor([prompt + tokens[:-1]]), logits_to_keep=len(tokens)).logits
        rows = logits[0].log_softmax(-1)
        theirs = oracle.chosen(rows, tokens)
        behind = rows.max(-1).values - theirs
        print(
            f"{name}: a prompt of {answer['prompt_tokens']} tokens against {len(prompt)}; "
            f"{int((behind == 0).sum())} of {len(tokens)} are greedy, and the rest within "
            f"{behind.max():.3f}; log-probabilities differ by "
            f"{(theirs - torch.tensor(answer['logprobs'])).abs().max():.3f} at most"
        )


if __name__ == "__main__":
    main()
