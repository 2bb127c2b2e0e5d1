find_package(GTest REQUIRED)

# One test program per folder, which tests the layer of the same name.
add_custom_target(layer_tests)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(layer IN LISTS folders)
  if(NOT TARGET aneroid_${layer})
    continue()
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_tests ${sources})
  set_target_properties(${layer}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
  # The common headers are compiled as for a library.
  target_compile_options(${layer}_tests PRIVATE ${cold_options} -fPIC)
  use_common_headers(${layer}_tests ${cold_options})
  target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${layer}_tests PRIVATE ANEROID_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${layer}_tests PRIVATE aneroid_${layer} aneroid_formats aneroid_kernels
                                               PkgConfig::highway GTest::gmock GTest::gtest_main)
  add_dependencies(layer_tests ${layer}_tests)
  add_test(NAME ${layer} COMMAND ${layer}_tests --gtest_brief=1)
endforeach()
