set(commit_header ${PROJECT_BINARY_DIR}/generated/engine/package/commit.h)
add_custom_target(
  longhaul_commit BYPRODUCTS ${commit_header}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_header} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/commit.cmake
  COMMENT "Noting the commit")

list(JOIN LONGHAUL_ISAS " " isas)
set(back_ends "cpu (${isas})")
if(LONGHAUL_HAS_CUDA)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " gpus)
  string(APPEND back_ends ", cuda ${CUDAToolkit_VERSION} (${gpus})")
endif()

# Apart from the engine, so that a commit relinks only what shows it.
add_library(longhaul_version STATIC version.cc)
add_dependencies(longhaul_version longhaul_commit)
target_include_directories(longhaul_version PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(longhaul_version PRIVATE LONGHAUL_VERSION="${PROJECT_VERSION}"
                                                    LONGHAUL_BACK_ENDS="${back_ends}")
target_link_libraries(longhaul_version PUBLIC longhaul_base)

# What other projects link. They see the public headers, and none of our dependencies.
add_library(longhaul SHARED ../include/longhaul/engine.h)
add_library(longhaul::longhaul ALIAS longhaul)
set_target_properties(
  longhaul
  PROPERTIES LINKER_LANGUAGE CXX
             LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
             VERSION ${PROJECT_VERSION}
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(longhaul PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,longhaul_engine,longhaul_version>")
target_link_options(longhaul PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--no-undefined)
target_include_directories(longhaul INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/engine/include>)
target_compile_features(longhaul INTERFACE cxx_std_20)
