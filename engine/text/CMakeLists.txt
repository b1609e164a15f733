# 10.40 added \p{White_Space}.
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(GIT2 REQUIRED IMPORTED_TARGET GLOBAL libgit2)

target_sources(
  longhaul_engine
  PRIVATE added_tokens.cc
          boundary.cc
          bpe.cc
          collector.cc
          document.cc
          edited_text.cc
          encoding.cc
          ignore_rules.cc
          regex.cc
          secrets.cc
          stop_filter.cc
          stream_decoder.cc
          text_file.cc
          tokenizer.cc
          tokenizer_json.cc
          tokenizer_spec.cc
          utf8.cc
          vocabulary.cc)
target_link_libraries(longhaul_engine PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC PkgConfig::GIT2)
