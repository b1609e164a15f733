"""Records what `transformers` renders, for oracle_test.cc and real_model_test.cc.

Needs `transformers` and `jinja2`. Run it from anywhere after changing data/constructs.txt, a
template in data/, or the conversations below. It rewrites data/recorded.json.
"""

import json
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

DATA = Path(__file__).parent / "data"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOW = datetime(2031, 3, 7, 14, 5, 9)  # Local time.

CONVERSATIONS = {
    "question": [("user", "Whom does Lydia marry?")],
    "dialogue": [
        ("system", " Be brief.\n"),
        ("user", 'Is "naïve" 日本語?\t🙂\u3000'),
        ("assistant", "<mind>\nIt's French.\n</mind>\n\nNo."),
        ("user", "\n{{ x }} {% if %} \\n"),
    ],
    "tools": [
        ("user", "Weather?"),
        ("assistant", "<mind>\nLook it up.\n</mind>\nLooking."),
        ("tool", "{\"sky\": 'grey'}\n"),
        ("tool", ""),
    ],
    "unordered": [("user", "One."), ("user", "Two.")],
}


def messages_of(conversation: str) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in CONVERSATIONS[conversation]]


def render(source: str, conversation: str, add_generation_prompt: bool) -> str | None:
    """Returns None if the template fails."""
    with mock.patch.object(chat_template_utils, "datetime") as clock:
        clock.now.return_value = NOW
        try:
            texts, _ = chat_template_utils.render_jinja_template(
                [messages_of(conversation)],
                chat_template=source,
                add_generation_prompt=add_generation_prompt,
                bos_token="<s>",
                eos_token="</s>",
            )
        except Exception:  # noqa: BLE001 (a template can raise any of Python's errors)
            return None
    return str(texts[0])


def record_constructs() -> list[dict[str, Any]]:
    cases = []
    group = ""
    for line in (DATA / "constructs.txt").read_text(encoding="utf-8").split("\n"):
        if line.startswith("## "):
            group = line.removeprefix("## ")
        elif line and group:
            source = line.replace("↵", "\n").replace("␍", "\r").replace("␉", "\t")
            text = render(source, "dialogue", True)
            if (text is None) != group.startswith("Fails"):
                raise SystemExit(f"{line}\ndoes not belong in {group}: it gives {text!r}")
            cases.append({"group": group, "source": source, "text": text})
    return cases


def record_chats() -> list[dict[str, Any]]:
    return [
        {
            "file": path.name,
            "conversation": conversation,
            "add_generation_prompt": prompt,
            "text": render(path.read_text(encoding="utf-8"), conversation, prompt),
        }
        for path in sorted(DATA.glob("*.jinja"))
        for conversation in CONVERSATIONS
        for prompt in (False, True)
    ]


def record_model() -> list[dict[str, Any]]:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    cases = []
    for conversation in CONVERSATIONS:
        for prompt in (False, True):
            messages = messages_of(conversation)
            options: dict[str, Any] = {"add_generation_prompt": prompt, "return_dict": False}
            cases.append(
                {
                    "conversation": conversation,
                    "add_generation_prompt": prompt,
                    "text": tokenizer.apply_chat_template(messages, tokenize=False, **options),
                    "ids": tokenizer.apply_chat_template(messages, tokenize=True, **options),
                }
            )
    return cases


def main() -> None:
    sections = {
        "conversations": [{"name": name, "messages": messages_of(name)} for name in CONVERSATIONS],
        "constructs": record_constructs(),
        "chats": record_chats(),
        "model": record_model(),
    }
    # One case a line, so that a change shows as a small diff.
    parts = [
        f'"{name}": [\n' + ",\n".join(json.dumps(case) for case in cases) + "\n]"
        for name, cases in sections.items()
    ]
    (DATA / "recorded.json").write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
