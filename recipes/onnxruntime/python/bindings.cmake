# The target python_bindings: an extension module for each version in HPCBUILD_PYTHON.
#
# Upstream's onnxruntime_ENABLE_PYTHON serves one version, and changes the flags of every file.
# These modules link the static libraries that the C library is made of.

# Write one file that includes the sources, so that their headers are read once.
function(hpcbuild_batch_bindings batch)
  # It defines the table of NumPy's functions, which the others only declare.
  set(sources "${ONNXRUNTIME_ROOT}/python/onnxruntime_pybind_state.cc" ${ARGN})
  list(REMOVE_DUPLICATES sources)
  set(text "")
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH relative "${CMAKE_BINARY_DIR}/batches" "${source}")  # for ccache
    string(APPEND text "#include \"${relative}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT "${batch}" CONTENT "${text}" @ONLY)
endfunction()

function(hpcbuild_add_module version)
  string(REPLACE "." "" tag "${version}")
  set(target python_${tag})
  onnxruntime_add_shared_library_module(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME onnxruntime_pybind11_state
    SUFFIX ".cpython-${tag}-${CMAKE_SYSTEM_PROCESSOR}-linux-gnu.so")
  if(HPCBUILD_HEAVY_JOBS)
    set_property(TARGET ${target} PROPERTY JOB_POOL_COMPILE heavy)
  endif()
  if(HPCBUILD_BATCHES)  # unless schedule.cmake knows of this long job, it starts last
    file(STRINGS "${HPCBUILD_BATCHES}.txt" header REGEX "^python_bindings ")
    string(REGEX MATCH "[0-9]+" seconds "${header}")
    set_property(GLOBAL APPEND PROPERTY HPCBUILD_JOBS "${seconds}|$<TARGET_OBJECTS:${target}>")
  endif()

  foreach(source IN ITEMS python${version} numpy pybind11 dlpack)
    target_include_directories(${target} PRIVATE "${HPCBUILD_SOURCES}/${source}/include")
  endforeach()
  if(onnxruntime_USE_CUDA)
    target_include_directories(${target} PRIVATE
      ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CUDNN_INCLUDE_DIR})
  endif()
  target_compile_definitions(${target} PRIVATE ENABLE_DLPACK)  # only the bindings read it
  # This is glue, for which -O3 only takes longer.
  target_compile_options(${target} PRIVATE -fvisibility=hidden -O2)

  get_target_property(libraries onnxruntime LINK_LIBRARIES)
  target_link_libraries(${target} PRIVATE ${libraries})
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${ONNXRUNTIME_ROOT}/python/version_script.lds" "LINKER:--gc-sections")
  add_dependencies(${target} ${onnxruntime_EXTERNAL_DEPENDENCIES})
  add_dependencies(python_bindings ${target})
endfunction()

function(hpcbuild_add_bindings)
  file(GLOB sources "${ONNXRUNTIME_ROOT}/python/*.cc" "${ONNXRUNTIME_ROOT}/core/dlpack/*.cc")
  list(FILTER sources EXCLUDE REGEX "_cuda_quant[.]cc$")  # a separate tool of later releases
  if(HPCBUILD_BATCHES)
    set(batch "${CMAKE_BINARY_DIR}/batches/python.cc")
    hpcbuild_batch_bindings("${batch}" ${sources})
    set(sources "${batch}")
  endif()
  add_custom_target(python_bindings)
  string(REPLACE "," ";" versions "${HPCBUILD_PYTHON}")
  foreach(version IN LISTS versions)
    hpcbuild_add_module(${version} ${sources})
  endforeach()
endfunction()

cmake_language(DEFER CALL hpcbuild_add_bindings)
