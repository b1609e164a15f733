target_sources(
  longhaul_engine
  PRIVATE family.cc gemma3.cc granite.cc llama.cc ministral3.cc mistral.cc phi3.cc qwen2.cc qwen3.cc
          shared_keys.cc smollm3.cc)
