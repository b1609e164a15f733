target_sources(
  longhaul_engine
  PRIVATE answer_job.cc
          batch.cc
          completion.cc
          conversation.cc
          generate.cc
          picker.cc
          prompter.cc
          question.cc
          reader.cc
          row_dealer.cc
          sampler.cc
          scheduler.cc
          vote_job.cc)
