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

# The headers of the commands and their reports, and all that those include.
set(pending report/check_report.h report/explain.h report/inspect_report.h report/task_reports.h)
foreach(task check check_request compile extract fix inspect open reduce run verify)
  list(APPEND pending tasks/${task}.h)
endforeach()
set(installed "")
while(pending)
  list(POP_FRONT pending header)
  if(NOT header IN_LIST installed)
    list(APPEND installed ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${PROJECT_SOURCE_DIR}/src/${header} DESTINATION ${headers}/${folder})
    file(STRINGS ${PROJECT_SOURCE_DIR}/src/${header} included REGEX "^#include \"")
    list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND pending ${included})
  endif()
endwhile()

install(EXPORT aneroid-targets NAMESPACE aneroid:: DESTINATION ${package})
write_basic_package_version_file(aneroid-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/aneroid-config.cmake ${PROJECT_BINARY_DIR}/aneroid-config-version.cmake
        DESTINATION ${package})
