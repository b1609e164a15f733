target_sources(
  longhaul_engine
  PRIVATE answer_job.cc
          batch.cc
          completion.cc
          generate.cc
          picker.cc
          question.cc
          reader.cc
          row_dealer.cc
          sampler.cc
          scheduler.cc)
