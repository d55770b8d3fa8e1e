# Included by RedisAI's project(). It changes how the targets are built, and none of their text.
include_guard(GLOBAL)

# Upstream counts on the server to have loaded these. Unlinked, their symbols get no versions.
link_libraries(pthread m)

# Else the host's libstdc++, which NVIDIA's libraries load, could bind to parts of the static one.
add_link_options(LINKER:--exclude-libs,libstdc++.a)

function(hpcbuild_guard_the_gpu)
  target_sources(redisai_onnxruntime PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/require_cuda.c")
  target_link_options(redisai_onnxruntime PRIVATE
    LINKER:--wrap=OrtSessionOptionsAppendExecutionProvider_CUDA)
endfunction()

if(DEVICE STREQUAL "gpu")
  cmake_language(DEFER CALL hpcbuild_guard_the_gpu)
endif()
