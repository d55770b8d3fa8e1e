# Compile each .cu file in nvcc's separate steps, and only for the GPUs that it serves. So the
# architectures compile side by side, and each has its own entries in the compiler cache.

# jobs.py prints the calls of this, for hpcbuild_compile_in_steps.
function(hpcbuild_device_job source output seconds inputs step)
  set(options "")
  if(step STREQUAL "ptx" OR step STREQUAL "host")
    list(APPEND options DEPFILE "${output}.d")
  endif()
  if(HPCBUILD_HEAVY_JOBS)
    list(APPEND options JOB_POOL heavy)
  endif()
  if(step STREQUAL "cubin" AND CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    math(EXPR seconds "${seconds} * 6 / 10")  # this ptxas is that much faster beside its cicc
  endif()
  list(TRANSFORM inputs PREPEND "${CMAKE_BINARY_DIR}/")
  add_custom_command(OUTPUT "${output}" ${options} VERBATIM
    DEPENDS "${source}" ${inputs} "${CMAKE_BINARY_DIR}/compile_commands.json"
    COMMAND "${Python_EXECUTABLE}" -I "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/nvcc_steps.py"
            "--source=${source}" "--output=${output}" "--sources=${HPCBUILD_SOURCES}"
            "--cache=${CMAKE_CUDA_COMPILER_LAUNCHER}" "--objcopy=${CMAKE_OBJCOPY}" ${step} ${ARGN})
  set_property(GLOBAL APPEND PROPERTY HPCBUILD_JOBS "${seconds}|${CMAKE_BINARY_DIR}/${output}")
  if(step STREQUAL "join")
    set_property(GLOBAL APPEND PROPERTY HPCBUILD_DEVICE_OBJECTS "${CMAKE_BINARY_DIR}/${output}")
  endif()
endfunction()

function(hpcbuild_compile_in_steps target batches)
  get_target_property(files ${target} SOURCES)
  list(FILTER files INCLUDE REGEX "[.]cu$")
  foreach(file IN LISTS files)
    get_source_file_property(is_in_a_batch "${file}" HEADER_FILE_ONLY)
    if(is_in_a_batch)
      list(REMOVE_ITEM files "${file}")
    endif()
  endforeach()
  hpcbuild_leave_out(${target} "[.]cu$")

  # This is never built. It puts each file's flags into compile_commands.json.
  add_library(${target}_flags OBJECT EXCLUDE_FROM_ALL ${files})
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_LIBRARIES)
    get_property(value TARGET ${target} PROPERTY ${property})
    set_property(TARGET ${target}_flags PROPERTY ${property} "${value}")
  endforeach()
  set_target_properties(${target}_flags PROPERTIES
    CUDA_ARCHITECTURES OFF POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS ON)

  execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE calls
    COMMAND "${Python_EXECUTABLE}" -I "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/jobs.py"
            "${batches}" "${CMAKE_CUDA_ARCHITECTURES}" ${files})
  cmake_language(EVAL CODE "${calls}")

  # As sources, these objects would hold back the target's other files until they were made.
  get_property(objects GLOBAL PROPERTY HPCBUILD_DEVICE_OBJECTS)
  get_property(libraries TARGET ${target} PROPERTY LINK_LIBRARIES)
  set_property(TARGET ${target} PROPERTY LINK_LIBRARIES ${objects} ${libraries})
endfunction()
