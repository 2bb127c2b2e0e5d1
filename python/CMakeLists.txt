find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
# With its symbols, so that a profile or a crash names functions.
nanobind_add_module(_core NOSTRIP NB_SUPPRESS_WARNINGS ${bindings})
set_target_properties(_core PROPERTIES UNITY_BUILD ON)
target_include_directories(_core PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(_core PRIVATE ANEROID_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE aneroid_report)

# The module's types, for checkers.
function(add_core_stub folder)
  nanobind_add_stub(core_stub MODULE _core OUTPUT ${folder}/_core.pyi
                    PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)
endfunction()

if(SKBUILD)
  add_core_stub(${CMAKE_CURRENT_BINARY_DIR})
  install(TARGETS _core LIBRARY DESTINATION aneroid)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION aneroid)
  return()
endif()

# mypy looks for it beside the sources.
add_core_stub(${CMAKE_CURRENT_SOURCE_DIR}/aneroid)

# For development, build/python/aneroid is the whole package: the module, and links to the rest.
set(package ${CMAKE_CURRENT_BINARY_DIR}/aneroid)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/aneroid aneroid/*)
list(REMOVE_ITEM entries __pycache__ _core.pyi)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/aneroid/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
