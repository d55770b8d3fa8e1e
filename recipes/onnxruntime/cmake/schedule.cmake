# The order of the jobs, and how many run at once. Neither changes any object.

# Ninja knows no costs. It prefers the job with the longest chain of steps behind it, so the
# target long_jobs_first is a chain of empty steps, and a longer job joins it earlier.
# The batch named in the argument, if any, goes before all.
function(hpcbuild_start_long_jobs_first)
  get_property(jobs GLOBAL PROPERTY HPCBUILD_JOBS)  # each is SECONDS|OUTPUT
  file(GENERATE OUTPUT long-jobs.txt CONTENT "${jobs}")  # for announce.py
  list(SORT jobs COMPARE NATURAL ORDER DESCENDING)
  if(ARGN)
    set(first ${jobs})
    list(FILTER first INCLUDE REGEX "/${ARGN}")
    list(PREPEND jobs ${first})
    list(REMOVE_DUPLICATES jobs)
  endif()
  list(TRANSFORM jobs REPLACE "^[0-9]+[|]" "")
  set(step "")
  set(count 0)
  foreach(output IN LISTS jobs)
    set(previous ${step})
    math(EXPR count "${count} + 1")
    set(step "after-job-${count}")
    add_custom_command(OUTPUT ${step} DEPENDS "${output}" ${previous} COMMAND touch ${step})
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
