# The order of the jobs, and how many run at once. Neither changes any object.

set(HPCBUILD_LONE_CUDA_SECONDS 120)  # a CUDA file is left out of the batches for being long

# Each long job as SECONDS|TARGET|FILE NAME, longest first.
function(hpcbuild_long_jobs result)
  get_property(jobs GLOBAL PROPERTY HPCBUILD_BATCH_JOBS)
  if(TARGET onnxruntime_providers_cuda)
    get_target_property(sources onnxruntime_providers_cuda SOURCES)
    list(FILTER sources INCLUDE REGEX "[.]cu$")
    foreach(source IN LISTS sources)
      get_source_file_property(is_in_a_batch "${source}" HEADER_FILE_ONLY)
      cmake_path(GET source FILENAME name)
      if(NOT is_in_a_batch AND NOT jobs MATCHES "[|]${name}")
        list(APPEND jobs "${HPCBUILD_LONE_CUDA_SECONDS}|onnxruntime_providers_cuda|${name}")
      endif()
    endforeach()
  endif()
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  list(FILTER architectures EXCLUDE REGEX "-virtual$")
  list(LENGTH architectures architecture_count)

  set(scaled "")
  foreach(job IN LISTS jobs)
    if(job MATCHES "^([0-9]+)(.*[.]cu)$")
      math(EXPR seconds "${CMAKE_MATCH_1} * ${architecture_count}")
      set(job "${seconds}${CMAKE_MATCH_2}")
    endif()
    list(APPEND scaled "${job}")
  endforeach()
  list(SORT scaled COMPARE NATURAL ORDER DESCENDING)
  set(${result} "${scaled}" PARENT_SCOPE)
endfunction()

# Ninja knows no costs. It prefers the job with the longest chain of steps behind it, so the
# target long_jobs_first is a chain of empty steps, and a longer job joins it earlier.
function(hpcbuild_start_long_jobs_first)
  hpcbuild_long_jobs(jobs)
  set(step "")
  foreach(job IN LISTS jobs)
    string(REPLACE "|" ";" job "${job}")
    list(POP_FRONT job seconds target name)
    message(STATUS "hpcbuild-cost ${name} ${seconds}")  # for the estimate of the time left
    set(object "$<FILTER:$<TARGET_OBJECTS:${target}>,INCLUDE,/${name}[.]o$>")
    set(previous ${step})
    set(step "after-${name}")
    add_custom_command(OUTPUT ${step} DEPENDS "${object}" ${previous} COMMAND touch ${step})
  endforeach()
  # The shortest of them must still outrank an object that is archived and then linked.
  foreach(last IN ITEMS after-long-jobs after-all-long-jobs)
    add_custom_command(OUTPUT ${last} DEPENDS ${step} COMMAND touch ${last})
    set(step ${last})
  endforeach()
  add_custom_target(long_jobs_first DEPENDS ${step})
endfunction()

# These targets have the jobs that take gigabytes. Any number of the others may run beside them.
function(hpcbuild_limit_heavy_jobs limit)
  set_property(GLOBAL APPEND PROPERTY JOB_POOLS heavy=${limit})
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      set_property(TARGET ${target} PROPERTY JOB_POOL_COMPILE heavy)
    endif()
  endforeach()
endfunction()
