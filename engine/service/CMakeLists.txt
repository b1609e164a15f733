target_sources(longhaul_engine PRIVATE chat_texts.cc dispatcher.cc errand.cc mailbox.cc service.cc)
