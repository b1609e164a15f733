# Writes the commit of SOURCE to the header OUTPUT, which is left alone while that stays the same.
if(EXISTS ${SOURCE}/.git) # Or git would describe a repository around it.
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=*
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "inline constexpr char kCommit[] = \"${commit}\";\n")
