find_package(ICU REQUIRED COMPONENTS uc i18n GLOBAL)

target_sources(longhaul_engine PRIVATE encoder.cc encoder_spec.cc encoder_tokenizer.cc unigram.cc
                                       word_piece.cc)
target_link_libraries(longhaul_engine PRIVATE ICU::uc ICU::i18n)
