find_package(GTest REQUIRED)

# One test program per folder, which tests the layer of the same name.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(layer IN LISTS folders)
  if(NOT TARGET aneroid_${layer})
    continue()
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_tests ${sources})
  target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${layer}_tests PRIVATE ANEROID_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${layer}_tests PRIVATE aneroid_${layer} aneroid_formats aneroid_kernels
                                               PkgConfig::highway GTest::gmock GTest::gtest_main)
  add_test(NAME ${layer} COMMAND ${layer}_tests --gtest_brief=1)
endforeach()
