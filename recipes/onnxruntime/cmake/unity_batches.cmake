# Compile fixed groups of files as one, so that their headers are read once.
#
# CMake's own unity files hold absolute paths, which defeat ccache, and let one file's macros
# reach the next.

function(hpcbuild_isolated_include source folder result)
  file(READ "${source}" text)
  string(REGEX MATCHALL "#[ \t]*(define|undef)[ \t]+[A-Za-z0-9_]+" macros "${text}")
  list(TRANSFORM macros REPLACE "^.*[ \t]" "")
  list(REMOVE_DUPLICATES macros)
  file(RELATIVE_PATH relative "${folder}" "${source}")
  set(lines "#include \"${relative}\"\n")
  foreach(name IN LISTS macros)
    set(lines "#pragma push_macro(\"${name}\")\n${lines}#pragma pop_macro(\"${name}\")\n")
  endforeach()
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

function(hpcbuild_has_own_flags source target result)
  set(${result} FALSE PARENT_SCOPE)
  foreach(property COMPILE_FLAGS COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
    get_source_file_property(value "${source}" TARGET_DIRECTORY ${target} ${property})
    if(value AND NOT value MATCHES "^-Wno-[a-z-]+$")  # warnings are off in any case
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Replace those of the listed files that this configuration of `target` compiles with one file.
function(hpcbuild_batch target name seconds)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  get_target_property(target_folder ${target} SOURCE_DIR)
  set(resolved "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${target_folder}" NORMALIZE)
    list(APPEND resolved "${source}")
  endforeach()

  set(folder "${CMAKE_BINARY_DIR}/batches")
  set(members ${ARGN})
  list(FILTER members EXCLUDE REGEX "=")
  set(text "")
  foreach(member IN LISTS members)
    set(source "${HPCBUILD_SOURCES}/${member}")
    hpcbuild_has_own_flags("${source}" ${target} has_own_flags)
    if(source IN_LIST resolved AND NOT has_own_flags)
      hpcbuild_isolated_include("${source}" "${folder}" lines)
      string(APPEND text "${lines}")
      set_source_files_properties("${source}" TARGET_DIRECTORY ${target}
                                  PROPERTIES HEADER_FILE_ONLY ON)
    endif()
  endforeach()
  if(text AND NOT name STREQUAL "unused")
    file(CONFIGURE OUTPUT "${folder}/${name}" CONTENT "${text}" @ONLY)
    target_sources(${target} PRIVATE "${folder}/${name}")
    if(NOT name MATCHES "[.]cu$")  # device_code.cmake lists the jobs of those
      set(object "$<FILTER:$<TARGET_OBJECTS:${target}>,INCLUDE,/${name}[.]o$>")
      set_property(GLOBAL APPEND PROPERTY HPCBUILD_JOBS "${seconds}|${object}")
    endif()
  endif()
endfunction()

# Each paragraph of the file is one batch: a line "TARGET NAME SECONDS", then a file on each line.
# One with the name "unused" is not compiled: the linker would take nothing from its files.
function(hpcbuild_apply_batches file)
  file(READ "${file}" text)
  string(REGEX REPLACE "#[^\n]*\n" "" text "${text}")
  string(REPLACE "\n\n" ";" paragraphs "${text}")
  foreach(paragraph IN LISTS paragraphs)
    string(REGEX MATCHALL "[^ \n]+" words "${paragraph}")
    if(words)
      hpcbuild_batch(${words})
    endif()
  endforeach()
endfunction()
