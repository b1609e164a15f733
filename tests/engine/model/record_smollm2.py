"""Records smollm2.json. Needs torch and transformers, and takes no arguments."""

import oracle
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

QUESTIONS = {
    "ShortAnswer": "What is the capital of Portugal?",
    "Explanation": "Why does bread rise in the oven?",
    "CodeQuestion": "Write a Python function that reverses a string.\nKeep it short.",
}

GOODS = ["pears", "rope", "lamp oil", "slates", "barley", "nails", "wool"]
PORTS = ["Kestrel Quay", "Øster Havn", "Saltmouth", "Pointe-Brûlée", "Low Ferry"]
LEDGER = "".join(
    f"Day {day}: we took on {day * 37 % 91 + 2} crates of {GOODS[day % 7]} at {PORTS[day % 5]}.\n"
    for day in range(1, 25)
)

PROMPTS = {
    "Story": "The lighthouse keeper had not seen a ship for 40 days, so when",
    "LongLedger": f"The ferry's ledger.\n\n{LEDGER}\nThe first entry again.\nDay 1:",
}


def main() -> None:
    model = oracle.load(MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)

    def record(text: str, stride: int) -> oracle.Record:
        prompt = tokenizer.encode(text, add_special_tokens=False)
        values = oracle.record(model, prompt, 32, {tokenizer.eos_token_id}, stride)
        return {"text": tokenizer.decode(values["tokens"], skip_special_tokens=True)} | values

    cases = []
    for name, question in QUESTIONS.items():
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, tokenize=False
        )
        cases.append({"name": name, "question": question} | record(str(chat), stride=1))
        cases[-1]["prompt_logprobs"] = []  # Context::Ask doesn't give them.
    for name, text in PROMPTS.items():
        cases.append({"name": name, "prompt": text} | record(text, stride=1 + len(text) // 200))
    oracle.write("smollm2.json", {"model": MODEL}, cases)


if __name__ == "__main__":
    main()
