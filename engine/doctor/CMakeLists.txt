# Apart from the engine, so that only the program has to link the reference back end.
add_library(longhaul_doctor STATIC doctor.cc self_check.cc)
target_link_libraries(longhaul_doctor PUBLIC longhaul_engine PRIVATE longhaul_reference)
