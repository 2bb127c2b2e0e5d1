# A wheel gets the command. Any other installation also gets the library, as aneroid::aneroid.
if(SKBUILD)
  install(TARGETS aneroid DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/aneroid)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/aneroid)

add_library(aneroid_library INTERFACE)
set_target_properties(aneroid_library PROPERTIES EXPORT_NAME aneroid)
target_link_libraries(aneroid_library INTERFACE aneroid_report)
target_include_directories(aneroid_library INTERFACE $<INSTALL_INTERFACE:${headers}>)
target_compile_features(aneroid_library INTERFACE cxx_std_20)

get_property(layers GLOBAL PROPERTY ANEROID_LAYERS)
install(TARGETS aneroid)
install(TARGETS aneroid_library aneroid_kernels ${layers} EXPORT aneroid-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/src/ DESTINATION ${headers}
        FILES_MATCHING PATTERN *.h PATTERN cli EXCLUDE PATTERN page EXCLUDE)
install(EXPORT aneroid-targets NAMESPACE aneroid:: DESTINATION ${package})
write_basic_package_version_file(aneroid-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/aneroid-config.cmake ${PROJECT_BINARY_DIR}/aneroid-config-version.cmake
        DESTINATION ${package})
