target_sources(
  longhaul_engine
  PRIVATE dialogue.cc prompter.cc question.cc renderer.cc rereading.cc)
add_subdirectory(template)
