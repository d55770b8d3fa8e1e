# A test fixture, not RedisAI. Each default is one that the recipe has to override.
cmake_minimum_required(VERSION 3.0)
project(RedisAIFixture)

foreach(unwanted BUILD_TF BUILD_TFLITE BUILD_TORCH PACKAGE_UNIT_TESTS)
  option(${unwanted} "" ON)
  if(${unwanted})
    message(FATAL_ERROR "${unwanted} needs sources that are not here")
  endif()
endforeach()
if(NOT (BUILD_ORT AND DEPS_PATH AND INSTALL_PATH AND DEVICE MATCHES "^[cg]pu$"))
  message(FATAL_ERROR "Set BUILD_ORT, DEPS_PATH, INSTALL_PATH and DEVICE")
endif()

set(CMAKE_INSTALL_PREFIX "${INSTALL_PATH}")
set(CMAKE_INSTALL_RPATH "$ORIGIN/lib")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SHARED_LIBRARY_PREFIX_C "")
set(CMAKE_SHARED_LIBRARY_PREFIX_CXX "")
set(CMAKE_C_STANDARD 11)
include_directories("${DEPS_PATH}/dlpack/include" "${DEPS_PATH}/onnxruntime/include")
find_library(ORT_LIBRARIES onnxruntime PATHS "${DEPS_PATH}/onnxruntime/lib")
if(DEVICE STREQUAL "gpu")
  add_definitions(-DRAI_ONNXRUNTIME_USE_CUDA)
endif()

# It uses threads and libm, and links neither.
add_library(redisai SHARED module.c commands.c)
target_link_libraries(redisai ${CMAKE_DL_LIBS})

# Two of the entry points come from this archive.
add_library(onnx_allocator STATIC allocator.cpp)
set_target_properties(onnx_allocator PROPERTIES CXX_STANDARD 14)
add_library(backend_objects OBJECT backend.c)
add_library(redisai_onnxruntime SHARED $<TARGET_OBJECTS:backend_objects>)
target_link_libraries(redisai_onnxruntime onnx_allocator "${ORT_LIBRARIES}")

set(backend backends/redisai_onnxruntime)
install(TARGETS redisai DESTINATION .)
install(TARGETS redisai_onnxruntime DESTINATION ${backend})
install(DIRECTORY "${DEPS_PATH}/onnxruntime/lib" DESTINATION "${INSTALL_PATH}/${backend}")
