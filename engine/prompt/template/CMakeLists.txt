target_sources(
  longhaul_engine
  PRIVATE arguments.cc
          characters.cc
          chat_template.cc
          chat_template_files.cc
          evaluator.cc
          expression_parser.cc
          filters.cc
          globals.cc
          lexer.cc
          methods.cc
          operators.cc
          parser.cc
          predicates.cc
          printing.cc
          sequence_filters.cc
          sequences.cc
          strings.cc
          text.cc
          value.cc)
target_link_libraries(longhaul_engine PRIVATE PkgConfig::UTF8PROC) # Found in ../../tokenizer.
