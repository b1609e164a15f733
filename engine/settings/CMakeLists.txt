find_package(tomlplusplus REQUIRED)

target_sources(longhaul_engine PRIVATE capacity.cc config.cc field.cc table.cc toml_reader.cc)
target_link_libraries(longhaul_engine PRIVATE tomlplusplus::tomlplusplus)

# Built in, so that a program finds its presets wherever it is moved.
file(GLOB presets ${PROJECT_SOURCE_DIR}/configs/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs ${presets})
set(entries "")
foreach(preset IN LISTS presets)
  cmake_path(GET preset STEM LAST_ONLY name)
  file(READ ${preset} toml)
  string(APPEND entries "Preset{\"${name}\", R\"toml(${toml})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/engine/settings/presets.inc CONTENT "@entries@" @ONLY)
target_include_directories(longhaul_engine PRIVATE ${PROJECT_BINARY_DIR}/generated)
