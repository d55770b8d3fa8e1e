# Changes to ONNX Runtime's targets, made once its own CMake files have defined them all.
set(HPCBUILD_CMAKE_DIR "${CMAKE_CURRENT_LIST_DIR}")
include("${HPCBUILD_CMAKE_DIR}/costs.cmake")
include("${HPCBUILD_CMAKE_DIR}/unity_batches.cmake")

function(hpcbuild_leave_out target pattern)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "${pattern}")
  set_property(TARGET ${target} PROPERTY SOURCES ${sources})
endfunction()

macro(hpcbuild_adjust_targets)
  # The schema parser and reflection, which the linker would drop.
  hpcbuild_leave_out(flatbuffers "/(idl_parser|idl_gen_text|reflection)[.]cpp$")
  if(onnxruntime_USE_CUDA)
    # nvcc's host compiler may be the older one, and only the newer C++ runtime suits all objects.
    set_property(TARGET onnxruntime_providers_cuda PROPERTY LINKER_LANGUAGE CXX)
    set(CMAKE_CUDA_IMPLICIT_LINK_LIBRARIES "")
    set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "${CUDAToolkit_LIBRARY_DIR}")
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
      target_compile_options(onnxruntime_providers_cuda PRIVATE
        "$<$<COMPILE_LANGUAGE:CUDA>:SHELL:-include ${HPCBUILD_CMAKE_DIR}/cub_2_names.cuh>")
    endif()
    if(NOT HPCBUILD_MOE)
      hpcbuild_leave_out(onnxruntime_providers_cuda "/cuda/(moe/|quantization/moe_)")
      set_property(SOURCE "${ONNXRUNTIME_ROOT}/contrib_ops/cuda/cuda_contrib_kernels.cc"
                   APPEND PROPERTY COMPILE_DEFINITIONS ORT_WITHOUT_MOE)
    endif()
    # With their feature off these files are empty, but nvcc still takes seconds over each.
    if(NOT onnxruntime_USE_FLASH_ATTENTION)
      hpcbuild_leave_out(onnxruntime_providers_cuda "/(flash|lean)_fwd_.*[.]cu$")
    endif()
    if(NOT onnxruntime_USE_MEMORY_EFFICIENT_ATTENTION)
      hpcbuild_leave_out(onnxruntime_providers_cuda "/cutlass_fmha/fmha_sm.*[.]cu$")
    endif()
  endif()
  if(HPCBUILD_BATCHES)
    hpcbuild_apply_batches("${HPCBUILD_BATCHES}")
    hpcbuild_announce_costs()
  endif()
endmacro()

# Nobody reads the warnings of a pinned release, and the analyses behind them take time.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX,CUDA>:-w>")

cmake_language(DEFER CALL hpcbuild_adjust_targets)
