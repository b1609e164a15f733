target_sources(
  longhaul_engine
  PRIVATE answer_job.cc
          batch.cc
          completion.cc
          conversation.cc
          dialogue.cc
          generate.cc
          prompter.cc
          read_context.cc
          read_job.cc
          reader.cc
          row_dealer.cc
          scheduler.cc
          shelf.cc
          vote_job.cc)
